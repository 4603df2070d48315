//! Who starts next, and where. A pure state machine: no clock and no I/O.
