//! A run is never green by mistake.

mod evidence;
mod planted;
mod readings;
