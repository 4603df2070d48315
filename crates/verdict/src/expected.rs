//! What is expected of a test, and what that makes of an attempt's outcome.

use super::Verdict;

/// What the test, its config and the command line ask for. The default is one attempt that should pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Expected {
    /// `XFAIL:`, `--xfail` or a rule's `xfail`.
    pub failure: bool,
    /// A rule's `xfail` with `fails-with`: a pass is unexpected, and so is any failure that is not marked as known.
    pub known_failure: bool,
    /// Further attempts after a FAIL, from `ALLOW_RETRIES:`, a rule or the config.
    pub own_retries: u32,
    /// `--retries`, which covers a TIMEOUT too.
    pub asked_retries: u32,
    /// `--stress`: this many attempts, in place of retries.
    pub rounds: Option<u32>,
    /// `--max-failures` is given, so the rounds end with the first that fails.
    pub stops_at_failure: bool,
    /// ctest's `--repeat`.
    pub repeat: Option<Repeat>,
    /// It is a case of a test program.
    pub is_case: bool,
    /// In an earlier run it skipped itself with a card to itself.
    pub skips_alone: bool,
    /// The run is there to show what tests do to each other, so it excuses nothing.
    pub is_replay: bool,
}

/// When to run a test again, and how many attempts it gets in all. The last of them gives the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    UntilFail(u32),
    UntilPass(u32),
    AfterTimeout(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gravity {
    NoFailure,
    ExpectedFailure,
    Failure,
}

impl Expected {
    pub(super) fn rules_out_a_pass(self) -> bool {
        self.failure || self.known_failure
    }

    /// Further attempts after a FAIL, and after a TIMEOUT.
    pub(super) fn retries(self) -> (u32, u32) {
        // Retrying an expected failure would only hide an unexpected pass.
        let asked = |retries: u32| if self.rules_out_a_pass() { 0 } else { retries };
        let (after_fail, after_timeout) = match self.repeat {
            _ if self.demanded().is_some() => return (0, 0),
            Some(Repeat::UntilPass(times)) => (times.saturating_sub(1), times.saturating_sub(1)),
            Some(Repeat::AfterTimeout(times)) => (0, times.saturating_sub(1)),
            _ => (self.asked_retries, self.asked_retries),
        };
        (self.own_retries.max(asked(after_fail)), asked(after_timeout))
    }

    /// How many attempts must all go well, under `--stress` or `--repeat until-fail`.
    pub(super) fn demanded(self) -> Option<u32> {
        match self.repeat {
            Some(Repeat::UntilFail(times)) => Some(times),
            _ => self.rounds,
        }
    }

    pub(super) fn wants_more(self, made: u32, latest: &Verdict) -> bool {
        if let Some(Repeat::UntilFail(times)) = self.repeat {
            return made < times && self.is_green(&self.apply(latest));
        }
        match (self.rounds, latest) {
            (Some(_), Verdict::Unsupported(_) | Verdict::Unresolved) => false,
            (Some(rounds), _) => made < rounds && !(self.stops_at_failure && self.apply(latest).is_failure()),
            (None, Verdict::Fail) => made <= self.retries().0,
            (None, Verdict::Timeout) => made <= self.retries().1,
            (None, _) => false,
        }
    }

    pub(super) fn apply(self, shown: &Verdict) -> Verdict {
        match shown {
            Verdict::Pass if self.rules_out_a_pass() => Verdict::XPass,
            Verdict::Fail if self.failure => Verdict::XFail,
            other => other.clone(),
        }
    }

    pub(super) fn gravity(self, shown: &Verdict) -> Gravity {
        match self.apply(shown) {
            Verdict::XFail => Gravity::ExpectedFailure,
            _ if shown.is_failure() => Gravity::Failure,
            _ => Gravity::NoFailure,
        }
    }

    /// Whether it says that the test ran and all is well. A Python format gives FLAKYPASS and XFAIL itself.
    pub(super) fn is_green(self, shown: &Verdict) -> bool {
        let is_left_out = matches!(shown, Verdict::Skipped(_) | Verdict::Unsupported(_) | Verdict::Excluded);
        (!is_left_out && !shown.is_failure()) || (*shown == Verdict::Fail && self.failure)
    }
}
