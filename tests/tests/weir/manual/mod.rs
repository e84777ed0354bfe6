//! The manual's examples, run as they are written. The browser tests follow the tutorial.

mod examples;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Output,
};

use weir_tests::*;

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// The path and text of each page that matches a glob.
fn pages(pattern: &str) -> Vec<(PathBuf, String)> {
    let paths = glob::glob(root().join(pattern).to_str().unwrap()).unwrap().map(Result::unwrap);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The blocks of one language in those pages.
fn blocks(pattern: &str, language: &str) -> Vec<String> {
    let text: String = pages(pattern).into_iter().map(|(_, text)| text).collect();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// Runs a script in which `weir` is the binary under test.
async fn bash(scratch: &Scratch, script: &str) -> Output {
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-ec", &format!("weir() {{ \"$WEIR\" \"$@\"; }}\n{script}")]).current_dir(scratch.path());
    let ran = bash
        .env("WEIR", weir_command().get_program())
        .env("WEIR_ADMIN_PASSWORD", ADMIN_PASSWORD)
        .output()
        .await
        .unwrap();
    assert!(ran.status.success(), "{script}\n{}", String::from_utf8_lossy(&ran.stderr));
    ran
}

/// Gives what the script prints on standard output.
async fn shell(scratch: &Scratch, script: &str) -> String {
    String::from_utf8(bash(scratch, script).await.stdout).unwrap()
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
async fn the_api_example_filters_orders() {
    let weir = Weir::start().await;
    shell(&Scratch::new(), &blocks("docs/api.md", "sh")[0].replace("http://127.0.0.1:7470", &weir.url())).await;
    let shown: Value = serde_json::from_str(&blocks("docs/api.md", "json")[0]).unwrap();
    eventually_eq("the answer", shown, async || weir.admin().get("/topologies/large/results/out").await.ok()).await;
}

#[tokio::test]
async fn every_document_is_saved() {
    let weir = Weir::start().await;
    let (admin, shop) = (weir.admin(), Postgres::shared().await.database().await);
    admin.put("/connections/warehouse", json!({"type": "postgres", "url": shop.url})).await.ok();
    let revenue = "name: revenue
nodes:
  - {id: orders, type: source, stream: orders, fields: {city: string, amount: int}}
  - {id: sums, type: window, input: orders, key: city, length: 5m, aggregates: {gmv: sum(amount), amount: sum(amount)}}
  - {id: out, type: output, input: sums, stream: gmv-5m}";
    admin.save(revenue).await.ok();

    let mut documents = blocks("docs/*.md", "yaml");
    documents.retain(|yaml| yaml.starts_with("# PUT /api/v1/"));
    assert!(documents.len() >= 6);
    // The others name these.
    documents.sort_by_key(|yaml| !yaml.contains("/connections/") && !yaml.contains("/channels/"));
    for yaml in documents {
        let path = yaml.lines().next().unwrap().trim_start_matches("# PUT /api/v1");
        let mut document: Value = serde_norway::from_str(&yaml).unwrap();
        // The examples' hosts are made up, or somebody else's.
        if let Some(url) = document.get_mut("url") {
            let is_database = url.as_str().unwrap().starts_with("postgres");
            *url = json!(if is_database { shop.url.clone() } else { format!("http://127.0.0.1:{}", free_port()) });
        }
        admin.put(path, document).await.ok();
    }
}

#[tokio::test]
async fn every_command_and_flag_in_the_table_exists() {
    let (scratch, page) = (Scratch::new(), pages("docs/cli.md").remove(0).1);
    let calls: Vec<&str> = page.split('`').filter_map(|code| code.strip_prefix("weir ")).collect();
    assert!(calls.len() >= 12);
    for call in calls {
        let help = shell(&scratch, &format!("weir {} --help", call.split(' ').next().unwrap())).await;
        let mut flags = call.split([' ', '[', ']']).filter(|word| word.starts_with("--"));
        assert_eq!(flags.find(|flag| !help.contains(flag)), None, "{call}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (page, text) in [pages("*.md"), pages("docs/*.md")].concat() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let leads =
                if heading.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_heading) };
            assert!(leads, "{} links to {link}", page.display());
        }
    }
}
