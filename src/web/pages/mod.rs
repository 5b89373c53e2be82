//! One file for each part of the navigation.

pub mod alerts;
pub mod clusters;
pub mod inputs;
pub mod overview;
pub mod owners;
pub mod pattern;
pub mod patterns;
pub mod upgrades;
