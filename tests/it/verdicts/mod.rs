//! A run is never green by mistake.

mod cards;
mod evidence;
mod planted;
mod readings;
mod shortcuts;
