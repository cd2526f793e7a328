//! Quick looks at a script of whose surroundings nothing is known.

use std::ops::Range;

use super::eval::{Dialect, Shell};
use super::syntax::{self, Link, Node};
use super::text::{Status, Text};
use super::world::{Call, FileTest, Gap, Outcome, Place, Site, World, Write};
use crate::model::{Platform, Variables};

/// Where the pipelines stand, in a script that is only simple commands joined by `|`, `&&`, `;` and line ends.
pub fn pipelines(script: &str) -> Option<Vec<Range<usize>>> {
    fn ranges(node: &Node) -> Option<Vec<Range<usize>>> {
        let all =
            |nodes: &mut dyn Iterator<Item = &Node>| Some(nodes.map(ranges).collect::<Option<Vec<_>>>()?.concat());
        match node {
            Node::Simple(simple) => Some(Vec::from([simple.place.range.clone()])),
            Node::Sequence(nodes) => all(&mut nodes.iter()),
            Node::Chain(first, rest) if rest.iter().all(|(link, _)| *link == Link::And) => {
                all(&mut [&**first].into_iter().chain(rest.iter().map(|(_, node)| node)))
            }
            Node::Pipeline(nodes) if nodes.iter().all(|node| matches!(node, Node::Simple(_))) => {
                let commands = all(&mut nodes.iter())?;
                Some(std::iter::once(commands.first()?.start..commands.last()?.end).collect())
            }
            _ => None,
        }
    }
    ranges(&syntax::parse(&Text::from(script), &Place::whole("", script)).ok()?)
}

/// What `pick` makes of the first program that it likes, of those that the script may run on some platform.
pub fn find_call<T>(script: &str, pick: &dyn Fn(&Call) -> Option<T>) -> Option<T> {
    [Platform::Amd64, Platform::Arm64].into_iter().find_map(|platform| {
        let mut world = Search { platform, pick, picked: None };
        let mut shell = Shell::new(&mut world, Dialect::Posix, &Variables::new(), Text::unknown());
        shell.set_open(true);
        shell.run(&Place::whole("", script));
        world.picked
    })
}

struct Search<'a, T> {
    platform: Platform,
    pick: &'a dyn Fn(&Call) -> Option<T>,
    picked: Option<T>,
}

impl<T> World for Search<'_, T> {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn test(&mut self, _: &str, _: FileTest) -> Option<bool> {
        None
    }

    fn read(&mut self, _: &str) -> Text {
        Text::unknown()
    }

    fn write(&mut self, _: &Write) {}

    fn run(&mut self, call: &Call) -> Outcome {
        self.picked = self.picked.take().or_else(|| (self.pick)(call));
        Outcome { status: Status::Presumed, output: Text::unknown() }
    }

    fn gap(&mut self, _: Gap, _: &Site) {}
}
