extern crate versions;

fn main() {
    let version = |text| versions::Version::parse(text).unwrap();
    for (candidate, required, allowed) in [
        ("0.3.0", "0.2.3", false),
        ("0.2.9", "0.2.3", true),
        ("0.2.2", "0.2.3", false),
        ("1.2.3", "0.2.3", false),
        ("0.0.4", "0.0.3", false),
        ("0.0.3", "0.0.3", true),
        ("1.9.0", "1.2.3", true),
    ] {
        let actual = version(candidate).satisfies_caret(&version(required));
        assert_eq!(actual, allowed, "{candidate} under ^{required}");
    }
}
