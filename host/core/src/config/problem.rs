//! Places a problem in the document that has it.

use std::fmt;

use super::{ConfigErrors, Configuration, Origin, Plugin, Tenant, WorkerPool};

/// Something that a document declares.
pub trait Document {
    /// Each line of `what` as a problem in it, at the field that the line begins with.
    fn problem(&self, what: impl fmt::Display) -> ConfigErrors;
}

fn problem(origin: &Origin, subject: fmt::Arguments<'_>, what: &str) -> ConfigErrors {
    let mut all = Vec::<(_, String)>::new();
    for what in what.lines() {
        match (origin, all.last_mut().filter(|_| what.starts_with(' '))) {
            // It goes on from the line before.
            (_, Some((_, last))) => *last += &format!("\n{what}"),
            (Origin::Code, _) => all.push((None, format!("{subject}: {what}"))),
            (Origin::Resource(name), _) => all.push((None, format!("{name}: {subject}: {what}"))),
            (Origin::File(file, document), _) => {
                let at =
                    document.get("spec").and_then(|spec| spec.locate(what)).unwrap_or(document.position());
                all.push((
                    Some((file.clone(), Some(at))),
                    format!("{file}:{}:{}: {subject}: {what}", at.line, at.column),
                ));
            }
        }
    }
    ConfigErrors(all)
}

macro_rules! documents {
    ($($type:ty, $kind:literal, |$it:ident| $id:expr;)*) => {$(
        impl Document for $type {
            fn problem(&self, what: impl fmt::Display) -> ConfigErrors {
                let $it = self;
                problem(&self.origin, format_args!("{} {}", $kind, $id), &what.to_string())
            }
        }
    )*};
}

documents! {
    Configuration, "provider", |it| it.id;
    Tenant, "tenant", |it| it.name;
    Plugin, "plugin", |it| it.id();
    WorkerPool, "pool", |it| it.id();
}
