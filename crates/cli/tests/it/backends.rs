//! Running a story on each sandbox backend.

use crate::sandbox::runner::not_shown;

/// A backend that this machine lacks is named aloud, or fails the test under
/// `REQUIRE_EVERY_SANDBOX`. With no backend at all, the test always fails.
pub(crate) fn on_each_backend(test: impl Fn(&str)) {
    let doctor = crate::world().run(&["doctor", "--json"]).ok().json();
    let mut tested = false;
    for name in ["namespaces", "landlock"] {
        let mut backends = doctor["backends"].as_array().unwrap().iter();
        let backend = backends.find(|backend| backend["name"] == name).expect(name);
        if backend["available"] == true {
            test(name);
            tested = true;
        } else {
            not_shown(&format!("the {name} backend: {}", backend["reason"]));
        }
    }
    assert!(tested, "this machine has no sandbox backend");
}
