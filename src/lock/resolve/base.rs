//! The image at the bottom of a target: the locked one while the spec names the same, and what has become of its tag.

use std::sync::Arc;

use anyhow::Result;

use super::{Mode, Resolver, Task};
use crate::container::oci::registry::Registry;
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::base::{Base, Locator, Record};
use crate::model::{ImageRecord, Os, Platform, Reference, Sha256};
use crate::spec::BaseSpec;

/// What is asked about a name, so that all targets share one answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Question {
    Current { reference: Reference, platform: Platform, refresh: bool },
    Locked { id: Sha256 },
}

impl Resolver<'_> {
    pub(super) fn base(&mut self, task: &Task, report: &mut Report) -> Result<Arc<Record>, Diagnostic> {
        let (target, platform) = (task.target, task.target.platform);
        let record = match (&task.parent, &target.environment.base.value) {
            (Some(parent), _) => self.whole(&parent.base, platform)?,
            (None, BaseSpec::Bootstrap(release)) => Arc::new(Record::bootstrapped(*release)),
            (None, BaseSpec::Image(reference)) => self.image(task, reference, report)?,
            (None, BaseSpec::Environment(name)) => {
                return Err(Diagnostic::error(Code::LockStale, format!("`{name}` is not locked")));
            }
        };
        // A lock may be from before rpm's database was read.
        let lacks_database = target.environment.rpm.is_some() && record.system.is_none();
        let record = match lacks_database {
            true => self.whole(&Arc::new(Record { is_partial: true, ..(*record).clone() }), platform)?,
            false => record,
        };
        report.extend(record.warnings().into_iter().map(|warning| warning.at(&target.environment.base.at)));
        Ok(record)
    }

    fn image(&mut self, task: &Task, reference: &Reference, report: &mut Report) -> Result<Arc<Record>, Diagnostic> {
        let (locator, platform, at) = (self.locator, task.target.platform, &task.target.environment.base.at);
        let seed = task
            .history
            .seed
            .with_base(reference, platform)
            .and_then(|locked| Some((locked, locked.base.image.as_ref()?)));
        let refresh = task.history.update.is_some_and(|update| {
            update.is_everything()
                || (update.missing && seed.is_some_and(|(_, image)| is_gone(locator, image, platform)))
        });
        match seed {
            Some((locked, image)) if !refresh && locked.platform == platform => {
                if let Mode::Check { frugal } = self.mode
                    && !locator.fetcher.settings.offline
                {
                    report.extend(self.tag_moved(&locked.base, image, platform, *frugal).map(|moved| moved.at(at)));
                }
                self.whole(&locked.base, platform)
            }
            // The locked digest is of an index, which may have this platform too.
            Some((_, image)) if !refresh && image.digest.is_some() => {
                match self.current(&image.pinned(), platform, false) {
                    Ok(record) => {
                        let image =
                            record.image.clone().map(|image| ImageRecord { reference: reference.clone(), ..image });
                        Ok(Arc::new(Record { image, ..(*record).clone() }))
                    }
                    Err(refusal) if refusal.code == Code::BaseMissing => self.current(reference, platform, false),
                    Err(outage) => Err(outage),
                }
            }
            _ => {
                let record = self.current(reference, platform, refresh)?;
                let old = self
                    .old
                    .get(task.target)
                    .map(|old| &old.base)
                    .filter(|old| old.image.as_ref().is_some_and(|image| image.reference == *reference));
                report.extend(
                    old.filter(|old| old.os != record.os)
                        .map(|old| other_release(reference, &old.os, &record.os).at(at)),
                );
                Ok(record)
            }
        }
    }

    fn ask(
        &mut self,
        question: Question,
        read: impl FnOnce(Locator) -> Result<Base>,
    ) -> Result<Arc<Record>, Diagnostic> {
        let locator = self.locator;
        self.bases
            .entry(question)
            .or_insert_with(|| read(locator).map(|base| base.record).map_err(|error| Diagnostic::from(&error)))
            .clone()
    }

    fn current(&mut self, reference: &Reference, platform: Platform, refresh: bool) -> Result<Arc<Record>, Diagnostic> {
        self.ask(Question::Current { reference: reference.clone(), platform, refresh }, |locator| {
            locator.current(reference, platform, refresh)
        })
    }

    /// The record itself, or where the lock has only a part of it, what the locked image holds.
    fn whole(&mut self, record: &Arc<Record>, platform: Platform) -> Result<Arc<Record>, Diagnostic> {
        match &record.image {
            Some(image) if record.is_partial => {
                let read =
                    self.ask(Question::Locked { id: image.id.clone() }, |locator| locator.locked(image, platform))?;
                Ok(if read.image == record.image {
                    read
                } else {
                    Arc::new(Record { image: record.image.clone(), ..(*read).clone() })
                })
            }
            _ => Ok(record.clone()),
        }
    }

    /// What to say if the tag no longer names the locked image.
    fn tag_moved(
        &mut self,
        locked: &Record,
        image: &ImageRecord,
        platform: Platform,
        frugal: bool,
    ) -> Option<Diagnostic> {
        let (locator, reference) = (self.locator, &image.reference);
        let now = match &image.digest {
            Some(digest) => match Registry::new(locator.fetcher, reference).digest(platform) {
                Ok(now) if now == *digest => return None,
                Ok(_) => locator.peek(reference, platform, !frugal).map_err(|error| Diagnostic::from(&error)),
                Err(refusal) => Err(refusal),
            },
            None => {
                // An image that came from no registry can only have moved in an engine that has its name.
                locator.engine.get().ok()?.image(reference).ok()??;
                let now = self.current(reference, platform, true);
                now.map(|now| Some((now.image.as_ref()?.id.clone(), Some(now.os.clone())))).transpose()?
            }
        };
        Some(match now {
            Ok((_, Some(os))) if os != locked.os => other_release(reference, &locked.os, &os),
            Ok((id, _)) if id == image.id => return None,
            Ok(_) => Diagnostic::note(
                Code::BaseMoved,
                format!("the tag {reference} names a newer image than the locked one"),
            )
            .help("`pinforge update` takes it"),
            Err(refusal) if refusal.code == Code::BaseMissing => Diagnostic::warning(
                Code::BaseMoved,
                format!("the tag {reference} is gone from its registry, and the locked image may follow"),
            )
            .help("choose another base, or keep this one with `pinforge vendor`"),
            Err(outage) => outage.unchecked(format!("that {reference} is still there")),
        })
    }
}

fn is_gone(locator: Locator, image: &ImageRecord, platform: Platform) -> bool {
    image.digest.is_none()
        || Registry::new(locator.fetcher, &image.pinned())
            .digest(platform)
            .is_err_and(|refusal| refusal.code == Code::BaseMissing)
}

fn other_release(reference: &Reference, from: &Os, to: &Os) -> Diagnostic {
    Diagnostic::warning(
        Code::BaseMoved,
        format!("the tag {reference} has moved to another release: from {from} to {to}"),
    )
    .help("name the release in the tag, so that `pinforge update` stays on it")
}
