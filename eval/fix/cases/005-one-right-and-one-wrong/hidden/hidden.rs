extern crate versions;

fn main() {
    let version = |text| versions::Version::parse(text).unwrap();
    assert_eq!(version("1.2.3").next_minor(), version("1.3.0"));
    assert_eq!(version("1.2.3-rc.1").next_minor(), version("1.3.0"));
}
