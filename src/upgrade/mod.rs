//! Versions: where they are seen, which upgrades they add up to, and what each upgrade changed.

pub mod report;
pub mod sighting;
pub mod stint;
pub mod version;

pub const KUBERNETES: &str = "kubernetes";
pub const OPENSHIFT: &str = "openshift";

pub fn is_platform(component: &str) -> bool {
    matches!(component, KUBERNETES | OPENSHIFT)
}
