//! Keeps in the lock the variables of each base that its environments need, and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;

use super::Resolver;
use crate::ecosystems::base::Record;
use crate::host::console;
use crate::lock::secrets::rewrite;
use crate::lock::{Key, Locked, inventory};
use crate::model::{KnownVariables, Platform};
use crate::project::Target;

impl Resolver<'_> {
    /// The variables of its base that an entry needs. `None` if its conda packages' scripts cannot be fetched. That is
    /// only logged: a build needs the same scripts, and reports it.
    fn needed_variables(&self, target: &Target, locked: &Locked) -> Option<BTreeSet<String>> {
        if locked.base.env.are_all_read_by_rules() {
            return Some(BTreeSet::new());
        }
        inventory::needed_of_base(self.locator.fetcher, target, locked, &self.project.tables)
            .inspect_err(|error| {
                console::detail(format!("the variables that `{target}` needs are not known: {error:#}"))
            })
            .ok()
    }

    /// Whether an entry needs a variable of its base that the lock leaves out.
    pub(super) fn lacks_variables(&self, target: &Target, locked: &Locked) -> bool {
        let base = &locked.base.env;
        base.leaves_some_out()
            && self.needed_variables(target, locked).iter().flatten().any(|name| base.is_left_out(name))
    }

    /// `base` with the values of `names`. The image is read again if it lacks one.
    pub(super) fn with_variables(
        &self,
        base: Arc<Record>,
        names: &BTreeSet<String>,
        platform: Platform,
    ) -> Result<Arc<Record>> {
        let lacks_one = names.iter().any(|name| base.env.is_left_out(name));
        let Some(image) = base.image.as_ref().filter(|_| lacks_one) else { return Ok(base) };
        let mut record = (*base).clone();
        record.env.add_known(&KnownVariables::from(self.locator.locked(image, platform)?.variables).keeping(names));
        Ok(Arc::new(record))
    }

    /// Adds the variables that conda's activation reads to the entry's base.
    pub(super) fn add_needed_variables(&self, target: &Target, locked: &mut Locked) -> Result<()> {
        // With one more value, a script may take another branch and read more.
        while let Some(needed) = self.needed_variables(target, locked) {
            let base = self.with_variables(locked.base.clone(), &needed, locked.platform)?;
            if std::mem::replace(&mut locked.base, base).env == locked.base.env {
                break;
            }
        }
        Ok(())
    }

    /// Gives the entries on one base the same variables, so that the file has the base once: those that any of them
    /// needs.
    pub(super) fn drop_spare_variables(&mut self) {
        let targets: BTreeMap<Key, Target> =
            self.project.targets().map(|target| (crate::lock::key(&target), target)).collect();
        let mut shared: Vec<SharedBase> = Vec::new();
        for (key, locked) in &self.lock.entries {
            let place = shared.iter().position(|base| base.is_of(locked)).unwrap_or_else(|| {
                shared.push(SharedBase {
                    first: locked.clone(),
                    known: KnownVariables::default(),
                    needed: Some([].into()),
                });
                shared.len() - 1
            });
            let (base, needed) =
                (&mut shared[place], targets.get(key).and_then(|own| self.needed_variables(own, locked)));
            base.known.add_known(&locked.base.env);
            base.needed = base.needed.take().zip(needed).map(|(before, more)| &before | &more);
        }
        self.lock.entries = rewrite(&self.lock.entries, |locked| {
            let kept = shared.iter().find(|base| base.is_of(locked)).map(SharedBase::kept);
            if let Some(env) = kept.filter(|env| *env != locked.base.env) {
                locked.base = Arc::new(Record { env, ..(*locked.base).clone() });
            }
        });
    }
}

/// A base on one platform, as all the entries on it know it.
struct SharedBase {
    first: Arc<Locked>,
    known: KnownVariables,
    /// `None` if that is not known of every entry.
    needed: Option<BTreeSet<String>>,
}

impl SharedBase {
    fn is_of(&self, locked: &Locked) -> bool {
        self.first.platform == locked.platform && self.first.base.is_same(&locked.base)
    }

    fn kept(&self) -> KnownVariables {
        self.needed.as_ref().map_or(self.known.clone(), |needed| self.known.clone().keeping(needed))
    }
}
