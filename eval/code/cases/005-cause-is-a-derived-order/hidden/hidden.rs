extern crate versions;

fn main() {
    let ascending =
        ["-9", "-alpha", "-alpha.1", "-alpha.beta", "-beta", "-beta.2", "-beta.11", "-rc.1", ""];
    let parsed = ascending.map(|pre| versions::Version::parse(&format!("1.0.0{pre}")).unwrap());
    for pair in parsed.windows(2) {
        assert!(pair[0] < pair[1], "{pair:?}");
    }
}
