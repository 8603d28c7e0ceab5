//! The functions that Kubernetes offers: those of the `cel` crate, and Kubernetes' own in the modules here.

mod formats;
mod lists;
pub mod quantity;
pub mod regex;
mod url;
mod version;

use cel::{DeclarationError, Env, ExecutionError, extensions};

type Declared = Result<(), DeclarationError>;
type Outcome<T> = Result<T, ExecutionError>;

/// Functions and macros that are added to the standard ones.
#[derive(Clone, Copy)]
pub struct Library {
    pub declare: fn(&mut Env) -> Declared,
    /// Whether its functions all make or take a value of a type of its own, unless no other library has their name.
    pub has_own_types: bool,
}

const fn plain(declare: fn(&mut Env) -> Declared) -> Library {
    Library { declare, has_own_types: false }
}

const fn with_own_types(declare: fn(&mut Env) -> Declared) -> Library {
    Library { declare, has_own_types: true }
}

pub const LIBRARIES: [Library; 12] = [
    plain(extensions::bindings),
    plain(extensions::two_var_comprehensions),
    plain(extensions::strings),
    plain(extensions::lists),
    plain(extensions::sets),
    plain(lists::declare),
    plain(regex::declare),
    with_own_types(extensions::network),
    with_own_types(formats::declare),
    with_own_types(quantity::declare),
    with_own_types(url::declare),
    with_own_types(version::declare),
];

/// Adds the chosen ones of [`LIBRARIES`] to `env`.
pub fn extend(mut env: Env, chosen: impl IntoIterator<Item = usize>) -> Result<Env, DeclarationError> {
    chosen.into_iter().try_for_each(|index| (LIBRARIES[index].declare)(&mut env))?;
    Ok(env)
}

/// The message must not quote the argument, which may be a variable's value.
fn error(function: &str, why: impl ToString) -> ExecutionError {
    ExecutionError::function_error(function, why)
}

/// Makes `$type` a value of CEL, which only its own functions can look into.
macro_rules! opaque_type {
    ($type:ty, $name:literal) => {
        const _: () = {
            use cel::common::{
                types::{Kind, Type},
                value::{StaticVal, Val},
            };

            static TYPE: Type = Type::simple_type(Kind::Opaque, $name);

            impl Val for $type {
                fn get_type(&self) -> &Type {
                    &TYPE
                }

                fn cel_type() -> &'static Type {
                    &TYPE
                }

                fn equals(&self, other: &dyn Val) -> bool {
                    other.downcast_ref::<Self>() == Some(self)
                }

                fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                    Box::new(self.clone())
                }

                fn as_any(&self) -> Option<&dyn std::any::Any> {
                    Some(self)
                }
            }

            impl StaticVal for $type {}
        };
    };
}

/// Declares `compareTo`, `isLessThan` and `isGreaterThan` for a type that has an order.
macro_rules! declare_comparisons {
    ($env:ident, $type:ident) => {
        fn compare_to(this: &$type, other: &$type) -> CelInt {
            (this.cmp(other) as i64).into()
        }
        fn is_less_than(this: &$type, other: &$type) -> CelBool {
            (this < other).into()
        }
        fn is_greater_than(this: &$type, other: &$type) -> CelBool {
            (this > other).into()
        }
        add_member_overload!($env, fn compare_to: ($type, $type) -> CelInt)?;
        add_member_overload!($env, fn is_less_than: ($type, $type) -> CelBool)?;
        add_member_overload!($env, fn is_greater_than: ($type, $type) -> CelBool)?;
    };
}

use {declare_comparisons, opaque_type};

fn text_list<T: Into<String>>(texts: impl IntoIterator<Item = T>) -> cel::common::types::CelList<'static> {
    let boxed = |text: T| Box::new(cel::common::types::CelString::from(text.into())) as _;
    texts.into_iter().map(boxed).collect::<Vec<_>>().into()
}
