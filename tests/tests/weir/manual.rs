//! The manual's examples, run as they are written. The browser tests follow the tutorial.

use std::path::Path;

use weir_tests::*;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// The blocks of one language in the pages that match a glob.
fn blocks(pages: &str, language: &str) -> Vec<String> {
    let pages = glob::glob(root().join(pages).to_str().unwrap()).unwrap();
    let text: String = pages.map(|page| std::fs::read_to_string(page.unwrap()).unwrap()).collect();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// Gives what the script prints.
async fn shell(scratch: &Scratch, script: &str) -> String {
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-ec", &format!("weir() {{ \"$WEIR\" \"$@\"; }}\n{script}")]).current_dir(scratch.path());
    let ran = bash
        .env("WEIR", weir_command().get_program())
        .env("WEIR_ADMIN_PASSWORD", ADMIN_PASSWORD)
        .output()
        .await
        .unwrap();
    assert!(ran.status.success(), "{script}\n{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

#[tokio::test]
async fn every_topology_is_valid() {
    let (scratch, mut topologies) = (Scratch::new(), blocks("docs/*.md", "yaml"));
    topologies.retain(|yaml| yaml.starts_with("name:") && yaml.contains("type: source"));
    assert!(!topologies.is_empty());
    for yaml in topologies {
        scratch.write("t.yaml", yaml);
        shell(&scratch, "weir validate t.yaml").await;
    }
}

#[tokio::test]
async fn the_readmes_run_finds_a_crawler() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(root().join("examples"), scratch.path().join("examples")).unwrap();
    scratch.write("access.log", "192.0.2.1 - - [01/Mar/2026:08:00:05 +0800] \"GET / HTTP/1.1\" 200 5\n".repeat(201));
    shell(&scratch, "gzip access.log").await;
    let runs: Vec<String> =
        blocks("README*.md", "sh").into_iter().filter(|block| block.starts_with("weir run")).collect();
    assert_eq!(runs.len(), 2);
    for run in runs {
        assert_eq!(shell(&scratch, &run).await.matches(r#""hits":201"#).count(), 6);
    }
}

#[tokio::test]
async fn the_api_example_filters_orders() {
    let weir = Weir::start().await;
    shell(&Scratch::new(), &blocks("docs/api.md", "sh")[0].replace("http://127.0.0.1:7470", &weir.url())).await;
    eventually_eq("the large order", 1, async || weir.admin().records("large-orders").await.len()).await;
}
