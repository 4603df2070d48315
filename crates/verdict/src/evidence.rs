//! What rlit itself saw around an attempt, as the verdict function is told it.

use rlit_base::units::Bytes;

/// What became of a card during a lease.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    #[default]
    Sound,
    /// It is out of use because tests time out on it while other cards work.
    Hanging,
    /// Its driver was reset or gave no answer for a while, and it works again.
    WasReset,
    Lost,
}

/// Who else had memory on a test's card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Nobody,
    /// No other test ran there, but programs held over half of the card, and the test declares no need.
    Squeezed,
    /// Others were there, and took this much. It is zero if they were seen to take next to nothing.
    Took(Bytes),
}

/// What rlit read of a card that has memory of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub card_size: Bytes,
    pub company: Company,
    /// The most that the test itself was seen to use.
    pub peak: Option<Bytes>,
}

/// How an attempt shared its process, compared with what the suite's own driver does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    #[default]
    AsOwnDriver,
    /// In a batch that rlit formed.
    Shortcut,
    /// In batches that were seen to race: they fail now one test and now another, of those that pass without them.
    ShortcutWithRace,
    /// In a process to itself, but not directly after the tests that its own driver runs before it.
    OutOfOrder,
    /// With programs that were forked from warm parents.
    Warm,
}

/// Why no further attempt can be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastChance {
    /// A signal, `--max-failures` or `--max-time` has stopped the run.
    RunStopped,
    /// No card came free for it. The attempt is rlit's own skip.
    NoCard,
}

/// What rlit itself saw during one attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readings {
    pub card: Condition,
    pub memory: Option<Memory>,
    /// Other tests ran on its card meanwhile.
    pub had_neighbours: bool,
    pub last_chance: Option<LastChance>,
    /// The answer to [`Question::DidOthersFail`](super::Question), once it is known.
    pub others_failed: Option<bool>,
    /// The answer to [`Question::IsThereACulprit`](super::Question), once it is known.
    pub has_culprit: Option<bool>,
}
