//! Hands a [`Node`] to serde.

use serde::de::{
    DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor,
    value::{MapAccessDeserializer, StrDeserializer},
};

use super::{Node, Position, ReadError, tree::Kind};

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            // A leading zero is octal to some readers and decimal to others, so it isn't guessed at.
            let plain = self.text().filter(|text| *text == "0" || !text.starts_with('0'));
            match plain.and_then(|text| text.parse().ok()) {
                Some(number) => visitor.visit_i64(number),
                None if self.text().is_some_and(|text| text.parse::<u64>().is_ok() && text.starts_with('0')) => {
                    Err(self.error("some tools read a leading zero as octal: write the number without it"))
                }
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = ReadError;

    /// With no type to go by, a bare scalar is a number or boolean only if it prints back as typed.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &*self.kind {
            Kind::Scalar { .. } if self.is_null() => visitor.visit_unit(),
            Kind::Scalar { text, bare: true } => {
                if let Ok(flag) = text.parse() {
                    visitor.visit_bool(flag)
                } else if let Some(whole) =
                    text.parse::<i64>().ok().filter(|whole| whole.to_string() == *text)
                {
                    visitor.visit_i64(whole)
                } else if let Some(real) = text.parse().ok().filter(|real| prints_as(*real, text)) {
                    visitor.visit_f64(real)
                } else {
                    visitor.visit_str(text)
                }
            }
            Kind::Scalar { text, .. } => visitor.visit_str(text),
            Kind::Struck => visitor.visit_unit(),
            Kind::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            Kind::Map(fields) => visitor.visit_map(Fields { rest: fields.iter().enumerate(), current: None }),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.text().and_then(super::flag) {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.text() {
            Some(text) => visitor.visit_str(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_null() {
            visitor.visit_seq(Items([].iter().enumerate()))
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.is_null() {
            return visitor
                .visit_map(Fields { rest: indexmap::map::Iter::default().enumerate(), current: None });
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        // Serde would fill the fields from a list, in order.
        if let Kind::List(_) = &*self.kind {
            return Err(self.error("expected a map of fields, found a list: remove the leading `-`"));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        match &*self.kind {
            Kind::Scalar { text, .. } => visitor.visit_enum(text.as_str().into_deserializer()),
            Kind::Map(fields) if fields.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields {
                    rest: fields.iter().enumerate(),
                    current: None,
                }))
            }
            _ => Err(self.error("expected a single choice")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_unit()
    }

    whole_numbers!(deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64);

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u128 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

fn prints_as(real: f64, text: &str) -> bool {
    serde_json::Number::from_f64(real).is_some_and(|number| number.to_string() == text)
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = ReadError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ReadError> {
        let Some((index, item)) = self.0.find(|(_, item)| !item.is_struck()) else { return Ok(None) };
        seed.deserialize(item)
            .map(Some)
            .map_err(|error| error.near(item.position).under(&format!("[{index}]")).within(index))
    }
}

struct Fields<'a> {
    rest: std::iter::Enumerate<indexmap::map::Iter<'a, String, (Position, Node)>>,
    current: Option<(usize, &'a str, &'a Node)>,
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = ReadError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ReadError> {
        let next = self.rest.find(|(_, (_, (_, value)))| !value.is_struck());
        let Some((index, (key, (position, value)))) = next else { return Ok(None) };
        self.current = Some((index, key, value));
        seed.deserialize(StrDeserializer::<ReadError>::new(key))
            .map(Some)
            .map_err(|error| error.near(*position).within(index))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ReadError> {
        let (index, key, value) =
            self.current.take().ok_or_else(|| ReadError::new(None, "a value has no key"))?;
        seed.deserialize(value).map_err(|error| error.near(value.position).under(key).within(index))
    }
}
