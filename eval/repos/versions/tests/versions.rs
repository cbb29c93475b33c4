use versions::Version;

fn version(text: &str) -> Version {
    Version::parse(text).unwrap()
}

#[test]
fn refuses_what_is_not_a_version() {
    for text in ["", "1.2", "1.2.3.4", "1.x.3", "1.2.3-"] {
        assert_eq!(Version::parse(text), None, "{text}");
    }
}

#[test]
fn orders_by_number_and_puts_releases_last() {
    assert!(version("1.9.0") < version("1.10.0"));
    assert!(version("1.0.0-rc.1") < version("1.0.0"));
}

#[test]
fn a_caret_keeps_the_major_version() {
    assert!(version("1.4.2").satisfies_caret(&version("1.2.0")));
    assert!(!version("2.0.0").satisfies_caret(&version("1.2.0")));
}
