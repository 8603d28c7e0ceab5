//! `isSorted`, `sum`, `min`, `max`, `indexOf` and `lastIndexOf`, and the optional values `first`, `last` and `unwrap`.

use std::cmp::Ordering;

use cel::{
    Env,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelList, CelOptional, DYN_TYPE, LIST_TYPE},
        value::{CowVal, Val},
    },
};

use super::{Declared, Outcome, error};

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;

pub fn declare(env: &mut Env) -> Declared {
    let plain: [(&str, Function); 7] = [
        ("isSorted", is_sorted),
        ("sum", sum),
        ("min", |arguments| extreme(&arguments, "min", Ordering::Less)),
        ("max", |arguments| extreme(&arguments, "max", Ordering::Greater)),
        ("first", |arguments| Ok(CowVal::owned(CelOptional::from(items(&arguments).first().cloned())))),
        ("last", |arguments| Ok(CowVal::owned(CelOptional::from(items(&arguments).last().cloned())))),
        ("unwrapOpt", unwrap),
    ];
    for (name, function) in plain {
        env.add_member_overload(name, name, LIST_TYPE, vec![], function)?;
    }
    env.add_member_overload("indexOf", "list.indexOf", LIST_TYPE, vec![DYN_TYPE], |arguments| {
        index(items(&arguments).iter().position(|item| item.equals(&*arguments[1])))
    })?;
    env.add_member_overload("lastIndexOf", "list.lastIndexOf", LIST_TYPE, vec![DYN_TYPE], |arguments| {
        index(items(&arguments).iter().rposition(|item| item.equals(&*arguments[1])))
    })?;
    env.add_overload("optional.unwrap", "optional.unwrap", vec![LIST_TYPE], unwrap)
}

fn items<'a, 'v>(arguments: &'a Arguments<'_, 'v>) -> &'a [Box<dyn Val + 'v>] {
    arguments[0].downcast_ref::<CelList>().map_or(&[], CelList::inner)
}

fn index<'b, 'v>(found: Option<usize>) -> Outcome<CowVal<'b, 'v>> {
    Ok(CowVal::owned(CelInt::from(found.map_or(-1, |index| index as i64))))
}

fn compare(function: &str, left: &dyn Val, right: &dyn Val) -> Outcome<Ordering> {
    left.as_comparer().ok_or_else(|| error(function, "the items have no order"))?.compare(right)
}

fn is_sorted<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<CowVal<'b, 'v>> {
    for pair in items(&arguments).windows(2) {
        if compare("isSorted", &*pair[0], &*pair[1])?.is_gt() {
            return Ok(CowVal::owned(CelBool::from(false)));
        }
    }
    Ok(CowVal::owned(CelBool::from(true)))
}

fn sum<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<CowVal<'b, 'v>> {
    let Some((first, rest)) = items(&arguments).split_first() else {
        return Ok(CowVal::owned(CelInt::from(0)));
    };
    let total = rest.iter().try_fold(first.clone(), |total, item| {
        let adder = total.as_adder().filter(|_| total.as_sizer().is_none());
        adder.ok_or_else(|| error("sum", "the items aren't numbers"))?.add(&**item).map(CowVal::into_owned)
    });
    total.map(CowVal::Owned)
}

fn extreme<'b, 'v>(
    arguments: &Arguments<'b, 'v>,
    function: &str,
    wanted: Ordering,
) -> Outcome<CowVal<'b, 'v>> {
    let (mut best, rest) =
        items(arguments).split_first().ok_or_else(|| error(function, "the list is empty"))?;
    for item in rest {
        if compare(function, &**item, &**best)? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

fn unwrap<'b, 'v>(arguments: Arguments<'b, 'v>) -> Outcome<CowVal<'b, 'v>> {
    let mut present = Vec::new();
    for item in items(&arguments) {
        let optional =
            item.downcast_ref::<CelOptional>().ok_or_else(|| error("unwrap", "an item isn't optional"))?;
        present.extend(optional.option().map(|value| value.clone_as_boxed()));
    }
    Ok(CowVal::owned(CelList::from(present)))
}
