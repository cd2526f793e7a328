//! What one call of apt-get asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::action::{Action, Install};
use super::files::{Origin, origins};
use super::line::Line;
use super::lists;
use super::walk::Walk;
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::ecosystems::apt::List;
use crate::ecosystems::apt::list::{self, Request};
use crate::formats::shell::{Argument, Call, Certainty, Text};
use crate::model::Ecosystem;

/// How many different installs one RUN may come to. Each is solved.
const INSTALLS: usize = 256;

impl Walk<'_> {
    pub fn apt(&mut self, call: &Call) {
        self.read_sources();
        let line = Line::new(call, &["-o", "-c", "-t", "--option", "--target-release"]);
        if line.has(&["-t", "--target-release"]) {
            return self
                .add(Action::Lost("a target release changes which versions apt takes; write `name/suite` instead"));
        }
        // Unknown words before the verb are taken for options.
        let mut operands = line.operands.iter().copied().skip_while(|word| word.text.is_empty().is_none());
        let action = match operands.next().map(Argument::known) {
            Some(Some("install" | "reinstall")) => return self.install(call, &line, &operands.collect::<Vec<_>>()),
            Some(Some("autoremove" | "autopurge")) if self.follower.seen.has_removed => Action::Remove(Vec::new()),
            Some(Some("remove" | "purge")) => {
                self.follower.seen.has_removed = true;
                Action::Remove(operands.filter_map(Argument::known).map(str::to_owned).collect())
            }
            Some(Some("update")) => Action::Indexes(true),
            Some(Some("upgrade" | "dist-upgrade" | "full-upgrade")) => Action::Upgrade(Ecosystem::Apt),
            Some(Some("build-dep" | "satisfy") | None) => Action::Unnamed,
            None if !line.operands.is_empty() => Action::Unnamed,
            _ => Action::Upkeep,
        };
        self.add(action);
    }

    /// Where a word is written: where it stands in the call, or else where a loop or a function got it from.
    pub fn written_at(&self, word: &Argument) -> Position {
        let mut place = word.place.clone();
        let Some(text) = word.known() else { return self.position(&place) };
        let script = &word.place.source.text;
        let is_edge = |c: char| c.is_whitespace() || "\"'();".contains(c);
        let is_whole = |start: &usize| {
            script[..*start].chars().next_back().is_none_or(|c| is_edge(c) || c == '=')
                && script[start + text.len()..].chars().next().is_none_or(is_edge)
        };
        let starts: Vec<usize> = script.match_indices(text).map(|(start, _)| start).filter(is_whole).collect();
        let own = starts.iter().find(|start| place.range.contains(start));
        if let Some(start) = own.or(starts.first().filter(|_| starts.len() == 1 && !place.text().contains(text))) {
            place.range = *start..start + text.len();
        }
        self.position(&place).narrowed(text)
    }

    /// The entries of a list that reach apt as `words`, which are taken out of those.
    fn entries_among(&mut self, file: &Arc<SourceFile>, words: &mut Vec<(&str, &Argument)>) -> List {
        let handed: BTreeSet<&str> = words.iter().map(|(text, _)| text.trim()).collect();
        let is_handed = |at: &Position| at.text().split_whitespace().all(|part| handed.contains(part));
        let mut findings = Report::default();
        let all = lists::read(file, &mut findings);
        let requests: Vec<Request> = all.requests.iter().filter(|request| is_handed(&request.at)).cloned().collect();
        let faults: Vec<Diagnostic> =
            findings.into_iter().filter(|fault| fault.at.as_ref().is_some_and(is_handed)).collect();
        let taken =
            requests.iter().map(|request| &request.at).chain(faults.iter().filter_map(|fault| fault.at.as_ref()));
        let mut taken: BTreeSet<&str> = taken.flat_map(|at| at.text().split_whitespace()).collect();
        let comments =
            file.lines().filter_map(|(start, line)| Some(file.at(start + line.find('#')?..start + line.len())));
        let comments: Vec<Position> = comments.filter(is_handed).collect();
        taken.extend(comments.iter().flat_map(|at| at.text().split_whitespace()));
        words.retain(|(text, _)| !taken.contains(text.trim()));
        let comment = comments.first().map(|at| {
            Diagnostic::error(Code::ManifestInvalid, "apt is handed this comment as if it named packages")
                .help("filter the list through `sed 's/#.*//'`")
                .at(at)
        });
        self.report.extend(lists::carriage_returns(file));
        faults.iter().cloned().chain(comment).for_each(|fault| self.blame(fault));
        let is_whole = requests.len() == all.requests.len();
        List::new(&file.name, requests, is_whole.then(|| file.clone()))
    }

    fn blame(&mut self, fault: Diagnostic) {
        self.report.push(if self.certainty == Certainty::Sure { fault } else { fault.doubted(lists::MAY_NOT_RUN) });
    }

    fn context_files(
        &self,
        word: &Argument,
        read: &mut BTreeMap<Box<Path>, Option<Arc<SourceFile>>>,
    ) -> Vec<Arc<SourceFile>> {
        let file = |origin| match origin {
            Origin::Context(path) => {
                read.entry(path.into()).or_insert_with(|| self.follower.files.source(path)).clone()
            }
            Origin::Url(_) => None,
        };
        origins(&word.text).filter_map(file).collect()
    }

    fn install(&mut self, call: &Call, line: &Line, operands: &[&Argument]) {
        let key: Vec<Text> = call.arguments.iter().map(|word| word.written().clone()).collect();
        if self.installs.iter().any(|(words, certainty)| *words == key && *certainty <= self.certainty) {
            return self.add(Action::Upkeep);
        }
        if self.installs.len() >= INSTALLS {
            return self.add(Action::Lost("there are too many installs in one instruction"));
        }
        self.installs.push((key, self.certainty));
        let (mut read, mut named, mut listed, mut filtered) = (BTreeMap::new(), Vec::new(), Vec::new(), Vec::new());
        let mut keyring = None;
        for word in operands {
            let (text, files) = (word.written(), self.context_files(word, &mut read));
            let is_pattern = text.split('=').first().is_some_and(|name| name.contains_any(&['*', '^', '?', '$', '{']));
            let is_list = |file: &Arc<SourceFile>| {
                let mut faults = Report::default();
                !list::parse(file, &mut faults).is_empty() && faults.into_iter().next().is_none()
            };
            let is_file = text.end().ends_with(".deb") || text.start().starts_with(['.', '/']);
            match self.cuda_keyring(&line.path(text)).filter(|_| is_file || is_pattern) {
                Some(action) => keyring = Some(action),
                None if is_file => self.add(Action::Lost("a package file is installed here")),
                // A filter that is not understood may let any part of its lists through.
                None if word.text.is_empty().is_none()
                    && !is_pattern
                    && !files.is_empty()
                    && files.iter().all(is_list) =>
                {
                    filtered.extend(files)
                }
                None => match text.known().filter(|_| !is_pattern) {
                    None => self.add(Action::Unnamed),
                    Some(text) if text.trim().is_empty() => {}
                    Some(text) => {
                        listed.extend(files);
                        named.push((text, *word));
                    }
                },
            }
        }
        let mut seen = BTreeSet::new();
        listed.retain(|file| seen.insert(file.path.clone()));
        let (mut from_lists, mut literal): (Vec<_>, Vec<_>) =
            named.into_iter().partition(|(_, word)| origins(&word.text).next().is_some());
        let mut lists: Vec<List> = listed.iter().map(|file| self.entries_among(file, &mut from_lists)).collect();
        lists.retain(|list| !list.requests.is_empty());
        literal.append(&mut from_lists);
        let (mut requests, mut faults) = (Vec::new(), Report::default());
        for (text, word) in literal {
            let Some(request) = faults.keep(Request::parse(text, self.written_at(word))) else { continue };
            // The place of a computed word may be a whole command, whose spaces are not the word's.
            faults.extend(lists::check_entry(&request).filter(|_| text.contains(['<', '>', '!', ' '])));
            requests.push(request);
        }
        faults.into_iter().for_each(|fault| self.blame(fault));
        lists.push(List::new("packages", requests, None));

        let flags = || call.arguments.iter().map(Argument::written);
        let says_yes = line.has(&["-y", "--yes", "--assume-yes", "--force-yes"])
            || flags().any(|word| {
                word.contains("Assume-Yes")
                    || word.starts_unknown()
                    || (word.start().starts_with('-') && word.contains("qq"))
            });
        let is_conditional = !filtered.is_empty() || self.certainty != Certainty::Sure;
        lists.extend(
            filtered.iter().map(|file| List::new(&file.name, list::parse(file, self.report), Some(file.clone()))),
        );
        self.add(Action::Install(Install {
            lists,
            allow_downgrades: line.has(&["--allow-downgrades", "--force-yes"]),
            allow_held_change: line.has(&["--allow-change-held-packages", "--force-yes"]),
            takes_recommends: !flags().any(|word| word.map(str::to_lowercase).contains("install-recommends")),
            may_prompt: !says_yes && call.input.is_none() && !self.follower.seen.assumes_yes,
            is_conditional,
        }));
        // Its repository is on offer only after the next update, so it follows the call's own packages.
        keyring.into_iter().for_each(|action| self.add(action));
    }
}
