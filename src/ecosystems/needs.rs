//! What packages need of each other in two locks, from which it follows which of their changes can be made alone.

/// One of two locks. `Before` is the older one, or the one that works.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Before,
    After,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Both<T> {
    pub before: T,
    pub after: T,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Before, Self::After];
}

impl<T> Both<T> {
    pub fn of(mut value: impl FnMut(Side) -> T) -> Self {
        Self { before: value(Side::Before), after: value(Side::After) }
    }

    pub fn get(&self, side: Side) -> &T {
        if side == Side::Before { &self.before } else { &self.after }
    }

    pub fn map<'a, U>(&'a self, mut change: impl FnMut(&'a T) -> U) -> Both<U> {
        Both::of(|side| change(self.get(side)))
    }
}

impl Both<bool> {
    /// True for this side alone.
    pub fn only(side: Side) -> Self {
        Self::of(|own| own == side)
    }
}

/// One dependency of the package `by`, as it is on `side`. A conflict is a need that the other package's absence meets.
pub struct Need<Name = String> {
    pub by: Name,
    pub side: Side,
    /// The packages that can meet it, each with the sides on which it does.
    pub options: Vec<(Name, Both<bool>)>,
}

impl Need {
    pub fn of_one(by: &str, side: Side, needed: &str, is_met: Both<bool>) -> Self {
        Self { by: by.to_owned(), side, options: vec![(needed.to_owned(), is_met)] }
    }
}

impl<Name> Need<Name> {
    pub fn renamed<New>(self, rename: impl Fn(Name) -> New) -> Need<New> {
        Need {
            by: rename(self.by),
            side: self.side,
            options: self.options.into_iter().map(|(name, is_met)| (rename(name), is_met)).collect(),
        }
    }
}
