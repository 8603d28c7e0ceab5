//! What follows from one call's edits taken together: requests stay within limits, and `$(NAME)` keeps expanding.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{Author, Change, Draft, Path, shape::CONTAINER_LISTS};
use crate::{
    object::{items, references},
    value::Quantity,
};

/// The amounts that have to give way to those in `changes`, or that those have to give way to.
///
/// What the job asked for stands, unless the plugin enforces or has just overwritten it. Otherwise the later write does.
pub(super) fn amounts(draft: &Draft, changes: &[Change], is_enforcing: bool) -> Vec<(Path, Value)> {
    let is_amount = |path: &&Path| matches!(&path.0[..], [.., list, side, _] if list == "resources" && (side == "requests" || side == "limits"));
    let written: BTreeSet<&Path> = changes.iter().map(|change| &change.path).filter(is_amount).collect();
    let settle = |own: &Path| {
        let [parent @ .., side, name] = &own.0[..] else { return None };
        let is_request = side == "requests";
        let other = Path(parent.to_vec()).join([if is_request { "limits" } else { "requests" }, name]);
        if written.contains(&other) {
            return None;
        }
        let amount = |path| draft.get(path)?.as_str()?.parse::<Quantity>().ok().map(|amount| amount.milli());
        let (mine, theirs) = amount(own).zip(amount(&other))?;
        // A device or a huge page can't be overcommitted.
        let must_equal = name.contains('/') || name.starts_with("hugepages-");
        if mine == theirs || (!must_equal && (mine < theirs) == is_request) {
            return None;
        }
        let gives_way = draft.author(&other) == Author::Request && !is_enforcing && !draft.is_requested(own);
        let (loser, winner) = if gives_way { (own.clone(), other) } else { (other, own.clone()) };
        Some((loser, draft.get(&winner)?.clone()))
    };
    written.iter().copied().filter_map(settle).collect()
}

/// Each list of variables that `changes` touched, with the place among them of each name's last change.
fn touched_variables(changes: &[Change]) -> HashMap<Path, HashMap<&str, usize>> {
    let mut lists = HashMap::<_, HashMap<_, _>>::new();
    for (place, change) in changes.iter().enumerate() {
        if let [_, list, _, field, name, ..] = &change.path.0[..]
            && CONTAINER_LISTS.contains(&list.as_str())
            && field == "env"
        {
            lists.entry(Path(change.path.0[..4].to_vec())).or_default().insert(name.as_str(), place);
        }
    }
    lists
}

/// The lists of variables in which one has come to refer to a later one, each in an order in which it expands.
pub(super) fn variable_orders(draft: &Draft, changes: &[Change]) -> Vec<(Path, Value)> {
    let reorder = |(path, touched): (Path, HashMap<&str, usize>)| {
        let all: Vec<&Value> = items(draft.get(&path)?).collect();
        let name = |index: usize| all[index]["name"].as_str().unwrap_or_default();
        let referred = |index: usize| references(all[index]["value"].as_str().unwrap_or_default());
        (0..all.len()).find_map(|index| referred(index).next())?;
        let places: HashMap<&str, usize> = (0..all.len()).map(|index| (name(index), index)).collect();
        // Within one call, as within one pod, a variable that is written before another doesn't see it.
        let is_meant = |user: usize, used: usize| match [user, used].map(|index| touched.get(name(index))) {
            _ if used < user => true,
            [Some(user), Some(used)] => used < user,
            [user, used] => user.or(used).is_some(),
        };
        let needs = |user| {
            referred(user)
                .filter_map(|name| places.get(name).copied())
                .filter(move |used| is_meant(user, *used))
        };
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        for first in 0..all.len() {
            let mut open: Vec<_> = seen.insert(first).then(|| (first, needs(first))).into_iter().collect();
            while let Some((_, rest)) = open.last_mut() {
                match rest.find(|used| seen.insert(*used)) {
                    Some(used) => open.push((used, needs(used))),
                    None => order.extend(open.pop().map(|(index, _)| index)),
                }
            }
        }
        (!order.is_sorted()).then(|| (path, order.into_iter().map(|index| all[index].clone()).collect()))
    };
    touched_variables(changes).into_iter().filter_map(reorder).collect()
}
