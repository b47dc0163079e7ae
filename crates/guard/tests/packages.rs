//! Which packages a command would run.

use keyfold_guard::{Context, Subject};

fn packages(command: &str) -> String {
    let all = Context::new("/home/user", "/work").judge(&Subject::Script(command.into())).packages;
    let one = |one: &keyfold_guard::Package| {
        let version = one.version.as_ref().map(|version| format!("={version}"));
        format!("{}:{}{}", one.ecosystem, one.name, version.unwrap_or_default())
    };
    all.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_runner_names_its_package_and_not_its_subcommand_or_arguments() {
    let cases = r"
        npx -y left-pad --flag other => npm:left-pad
        npx @scope/tool@1.2.3 => npm:@scope/tool=1.2.3
        npx tool@latest; npx other@^1.2.3 => npm:tool npm:other
        npx --package=a -p b@2.0.0 program => npm:a npm:b=2.0.0
        npx alias@npm:real@1.0.0 => npm:real=1.0.0
        npx --registry https://registry.example tool => npm:tool
        npm exec -- tool => npm:tool
        pnpm dlx a && yarn dlx b && bunx c && bun x d => npm:a npm:b npm:c npm:d
        npm create vite@latest => npm:create-vite
        deno run -A npm:tool => npm:tool
        uvx Some_Tool==1.0 check => PyPI:some-tool=1.0
        uvx --python 3.12 --from 'a[x]>=1' --with b,c==2 program => PyPI:a PyPI:b PyPI:c=2
        uv tool run ruff@0.5.0 => PyPI:ruff=0.5.0
        uv run --with a script.py => PyPI:a
        pipx run tool => PyPI:tool
        pipx run --spec a==1 program => PyPI:a=1
        pipx install a b => PyPI:a PyPI:b
        python3 -m pipx run tool => PyPI:tool
        uvx.exe a; 'C:\bin\PIPX.EXE' run b; /usr/bin/npx.cmd c => PyPI:a PyPI:b npm:c
        cd x && env A=1 timeout 5 sh -c 'p=tool; npx $p' | cat => npm:tool
        uv tool install a --with b; uvx --fork-strategy fewest c => PyPI:a PyPI:b PyPI:c
        npx --tag next a; corepack pnpm dlx b; cmd /c npx c => npm:a npm:b npm:c
        echo npx tool =>
        npx ./local; npx github:a/b; uvx --from git+https://example.com/a b; pipx list; npm test =>";
    for case in cases.trim().lines() {
        let (command, wanted) = case.split_once(" =>").expect("it has an arrow");
        assert_eq!(packages(command), wanted.trim(), "{command}");
    }
}
