//! Real programs give the same result on pointers as on a plain copy of the folder.

use ws_tests::harness::kubernetes::in_repository;
use ws_tests::harness::*;

const TOOLS: [&str; 10] =
    ["python-with-pandas", "node", "rsync", "zip", "sqlite3", "jq", "file", "xz", "busybox", "perl"];

/// For every script. `$OUT` is an empty folder outside.
const PRELUDE: &str = r#"set -o pipefail
    py() { python-with-pandas "$@"; }
    digest() { (cd "$OUT"; find . -type f -print0 | sort -z | xargs -0 sha256sum); }
"#;

const SAMPLES: &str = r#"py "$SAMPLES" "$(type -P echo)"
    py -c '
import pandas, PIL.Image
table = pandas.read_csv("inputs/small.csv")
table.to_excel("results/book.xlsx")
table.to_parquet("table.parquet")
PIL.Image.effect_mandelbrot((200, 150), (-2, -1, 1, 1), 50).save("results/chart.png")'
    tar czf packed.tar.gz inputs"#;

const SHELL_TOOLS: &str = r#"
    cat sales.csv | cksum
    head -n 100 sales.csv | cksum
    tail -c 100 sales.csv
    wc sales.csv inputs/*
    wc -c sales.csv
    sort -t, -k3n sales.csv | cksum
    cut -d, -f2 sales.csv | sort | uniq -c
    tac sales.csv | cksum
    sha256sum results/deep/* results/*.*
    md5sum < sales.csv
    od -N 32 results/chart.png
    base64 results/one.db | cksum
    dd if=sales.csv bs=1000 skip=2000 count=1 status=none
    split -n 3 sales.csv "$OUT"/; digest
    sed -n '$p' sales.csv
    awk -F, '{ sum += $3 } END { print sum }' sales.csv
    grep -c region-3 sales.csv
    find inputs -type f -print0 | sort -z | xargs -0 wc -l
    find . -name '*.csv' -not -path './_*' -size +1M | sort
    diff inputs/large.csv sales.csv | cksum || true
    file -b results/chart.png
    gzip -nc sales.csv | cksum
    xz -0c inputs/large.csv | cksum
    jq length results/numbers.json
    perl -e 'open F, "sales.csv"; print -s F, " ", -s "inputs/large.csv", " ", scalar(@all = <F>)'
    busybox wc -l sales.csv
    while read -r line; do last=$line; done < inputs/large.csv; echo "$last"
    mapfile lines < sales.csv; echo ${#lines[@]}
    ./tool it runs
    git hash-object sales.csv
"#;

const COPIERS: &str = r#"
    cp sales.csv "$OUT"; digest
    cp -a results inputs "$OUT"; digest
    install -m 644 results/one.db "$OUT"; digest
    tar cf - results sales.csv | tar xf - -C "$OUT"; digest
    tar czSf "$OUT/all.tgz" inputs; tar xzOf "$OUT/all.tgz" inputs/large.csv | cksum
    tar xzf packed.tar.gz -C "$OUT"; digest
    busybox tar cf - results | tar xf - -C "$OUT"; digest
    zip -qr "$OUT/all.zip" results; cd "$OUT"; py -m zipfile -e all.zip .; rm all.zip; digest
    rsync -a results sales.csv "$OUT"; digest
    rsync -ac inputs "$OUT"; digest
    git init -q "$OUT"; git --git-dir "$OUT/.git" add results; git --git-dir "$OUT/.git" write-tree
    py -m zipfile -c "$OUT/all.zip" results; cd "$OUT"; py -m zipfile -e all.zip .; rm all.zip; digest
    py -m tarfile -c "$OUT/all.tar" results sales.csv; cd "$OUT"; tar xf all.tar; rm all.tar; digest
    py -c 'import os, shutil; shutil.copytree("results", os.environ["OUT"] + "/results")'; digest
    node -e 'fs.cpSync("results", process.env.OUT + "/results", { recursive: true })'; digest
"#;

const DATA_TOOLS: &str = r#"
    py -c 'import duckdb; print(duckdb.sql("select count(*) from read_csv(\"sales.csv\")").fetchall())'
    py -c 'import duckdb; print(duckdb.read_parquet("table.parquet").sum("amount").fetchall())'
    py -c 'import glob, pandas; print(sum(pandas.read_csv(one).amount.sum() for one in glob.glob("inputs/*.csv")))'
    py -c 'import pyarrow.parquet; print(pyarrow.parquet.read_table("table.parquet", memory_map=True).shape)'
    py -c 'import openpyxl; print(openpyxl.load_workbook("results/book.xlsx").active["D9"].value)'
    py -c 'import PIL.Image; print(PIL.Image.open("results/chart.png").getextrema())'
    py -c 'import numpy; print(numpy.memmap("results/deep/weights.bin", mode="r").sum())'
    py -c 'import os; print(len(os.read(os.open("large.csv", 0, dir_fd=os.open("inputs", 0)), 10**7)))'
    py -c 'import os; print(sorted(one.stat().st_size for one in os.scandir("inputs")))'
    py -c 'import sqlite3; print(sqlite3.connect("results/one.db").execute("select * from facts").fetchall())'
    py -c 'import subprocess; subprocess.run(["wc", "-l", "sales.csv"], env={"PATH": "/usr/bin"})'
    node -e 'child_process.execFileSync("/usr/bin/wc", ["-l", "sales.csv"], { env: {}, stdio: "inherit" })'
    sqlite3 results/one.db 'select * from facts'
    sqlite3 -readonly results/one.db 'select * from facts'
    sqlite3 :memory: '.import --csv inputs/large.csv sales' 'select count(*) from sales'
    node -p '[fs.statSync("sales.csv").size, fs.readFileSync("sales.csv").length]'
    node -e 'fs.promises.readFile("sales.csv").then((all) => console.log(all.length))'
    node -e 'fs.createReadStream("sales.csv").pipe(process.stdout)' | cksum
    node -p 'require("./results/numbers.json").length'
"#;

const UPDATERS: &str = r#"
    sqlite3 results/one.db 'insert into facts values (1); select sum(value) from facts'
    py -c 'open("sales.csv", "r+").write("ID")'; cksum sales.csv
    echo row >> inputs/large.csv; cksum inputs/large.csv
    sed -i s/1/2/ results/numbers.json; cksum results/numbers.json
    truncate -s 1000 results/deep/weights.bin; cksum results/deep/weights.bin
    printf x | dd of=table.parquet seek=500 bs=1 conv=notrunc status=none; cksum table.parquet
    gzip -n results/chart.png; cksum results/chart.png.gz
"#;

/// Each line of `table` is a script, and starts with every large file a pointer. No two may change the same file.
fn compare(table: &str) {
    if !TOOLS.into_iter().all(has_tool) {
        return;
    }
    let world = World::start();
    let plain = world.join_manual("ana");
    let run = |member: &Member, mode: &str, script: &str| {
        let out = tempfile::tempdir().unwrap();
        let mut command = member.agent(&[PRELUDE, script].concat());
        command
            .env("WS_ON_OPEN", mode)
            .env("OUT", out.path())
            .env("SAMPLES", in_repository("tests/clients/samples.py"));
        let Ran { code, out, err } = command.run();
        (code, out, err)
    };
    assert_eq!(run(&plain, "off", SAMPLES), (0, String::new(), String::new()));
    plain.sync();
    let [lazy, unaided] = ["ben", "cat"].map(|user| world.join_manual(user));
    // What a row changes must not reach the other folders.
    plain.terminate();

    let mut wrong = Vec::new();
    for script in table.lines().map(str::trim).filter(|script| !script.is_empty()) {
        let right = run(&plain, "off", script);
        assert!(right.0 == 0 && !right.1.is_empty(), "{script}: {right:?}");
        assert_ne!(run(&unaided, "off", script), right, "{script} proves nothing");
        let got = run(&lazy, "on", script);
        wrong.extend((got != right).then(|| format!("{script}\n  gives {got:?}\n  for {right:?}")));
        lazy.ctl(&["discard", "."]).ok();
        lazy.ctl(&["dehydrate", "."]).ok();
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn shell_tools() {
    compare(SHELL_TOOLS);
}

#[test]
fn copiers_and_archivers() {
    compare(COPIERS);
}

#[test]
fn data_tools() {
    compare(DATA_TOOLS);
}

#[test]
fn programs_that_update_a_file() {
    compare(UPDATERS);
}
