fn main() {
    // The migrations are embedded, so a new one has to rebuild the crate.
    println!("cargo:rerun-if-changed=../../migrations");
}
