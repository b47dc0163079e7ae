//! `ref+vault://`.

use std::process::{Child, Command, Stdio};

use crate::{
    harness::Gateway,
    postgres::free_port,
    support::{Ran, Scratch, eventually, finish},
};

const ROOT: &str = "fake-root-token";
const ENV: &str = "home/profiles/acme/.env";

struct Vault {
    server: Child,
    address: String,
    scratch: Scratch,
}

impl Vault {
    /// Over TLS, with a secret of acme's and one of globex's.
    fn start() -> Self {
        let (scratch, address) = (Scratch::new(), format!("127.0.0.1:{}", free_port()));
        let mut command = Command::new("vault");
        command.args([
            "server",
            "-dev-tls",
            "-dev-no-store-token",
            "-dev-root-token-id",
            ROOT,
            "-dev-listen-address",
            &address,
        ]);
        command
            .arg("-dev-tls-cert-dir")
            .arg(scratch.path(""))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let vault =
            Self { server: command.spawn().expect("vault is not on the PATH"), address, scratch };
        eventually(|| {
            vault.admin("vault kv put secret/globex/db password=fake-globex-value").code == 0
        });
        vault.admin("vault kv put secret/acme/db password=fake-acme-value").ok();
        vault.admin("echo 'path \"secret/data/acme/db\" { capabilities = [\"read\"] }' | vault policy write acme -").ok();
        vault.scratch.write(ENV, "API_KEY=ref+vault://secret/acme/db#password");
        vault.scratch.write("home/profiles/acme/profile.toml", "refs = ['vault://secret/acme/*']");
        vault
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.scratch.program(program, args);
        command
            .env("VAULT_ADDR", format!("https://{}", self.address))
            .env("VAULT_CACERT", self.scratch.path("vault-ca.pem"));
        command
    }

    fn admin(&self, script: &str) -> Ran {
        let path = keyfold_broker::process_env::var("PATH").unwrap();
        finish(
            self.command("bash", &["-ec", script]).env("VAULT_TOKEN", ROOT).env("PATH", path),
            "",
        )
    }

    fn get(&self, token: &str) -> Ran {
        finish(
            self.command("keyfold", &["secret", "get", "API_KEY", "-p", "acme"])
                .env("VAULT_TOKEN", token),
            "",
        )
    }

    /// With a service's token.
    fn gateway(&self, settings: &str) -> (Gateway, String) {
        self.scratch.write("home/keyfold.toml", format!("[vault]\ncache_s = 1\n{settings}"));
        let token =
            self.scratch.keyfold(&["token", "create", "-p", "acme", "--role", "service"]).ok();
        (Gateway::start(Scratch::new(), self.command("keyfold", &[])), token.trim().into())
    }

    /// Waits for the gateway to have a new value.
    fn changes(&self, (gateway, token): &(Gateway, String), value: &str) {
        self.admin(&format!("vault kv put secret/acme/db password={value}")).ok();
        eventually(|| gateway.get(token, "/v1/secrets/API_KEY").json()["value"] == value);
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
    }
}

#[test]
fn a_value_is_borrowed_masked_and_never_stored() {
    let vault = Vault::start();
    vault
        .admin("echo '{\"port\": 5432, \"a b\": \"fake-é\"}' | vault kv put 'secret/acme/my app' -")
        .ok();
    let lines = [
        "OPENAI_API_KEY=ref+vault://secret/acme/db#password",
        "PORT='ref+vault://secret/acme/my app#port'",
        "B='ref+vault://secret/acme/my app#a b'",
    ];
    vault.scratch.write(ENV, lines.join("\n"));
    let script = "keyfold run -c 'echo $OPENAI_API_KEY $PORT [$VAULT_TOKEN]'; keyfold secret get B; keyfold secret seal > /dev/null
        keyfold auth report openai 1 --status 429 > /dev/null; keyfold auth remove openai 1; ! grep -r fake home";
    let ran = finish(
        vault
            .command("bash", &["-ec", script])
            .envs([("BAO_TOKEN", ROOT), ("KEYFOLD_PROFILE", "acme")]),
        "",
    );
    assert!(
        ran.code == 0 && ran.out.starts_with("[REDACTED:OPENAI_API_KEY] 5432 []\nfake-é\n"),
        "{ran:?}"
    );
    assert!(ran.out.contains("password of secret/acme/db in Vault"), "{ran:?}");
}

#[test]
fn a_profile_is_held_to_its_refs() {
    let vault = Vault::start();
    vault.scratch.write("home/profiles/acme/profile.toml", "refs = ['vault://secret/acme/*', 'vault://secret/*/shared', 'vault://secret/globex/db#user']");
    for (reference, why) in [
        ("secret/globex/db#password", "`refs` does not allow"),
        ("secret/globex/db#/shared", "`refs` does not allow"),
        ("secret/acme/../globex/db#password", "malformed"),
        ("secret/acme/%2e%2e/globex/db#password", "malformed"),
        ("secret/acme/..\\globex/db#password", "malformed"),
        ("secret/globex/db?/shared#password", "malformed"),
        ("secret/acme//db#password", "malformed"),
        ("secret/acme/db", "malformed"),
        ("secret/acme/none#password", "no such secret"),
        ("secret/acme/db#none", "no such field"),
    ] {
        vault.scratch.write(ENV, format!("API_KEY='ref+vault://{reference}'"));
        vault.get(ROOT).fails(1, &[".env:1", why]);
    }
}

#[test]
fn each_failure_names_its_cause() {
    let vault = Vault::start();
    vault.get("").fails(1, &["nothing to log in"]);
    vault.get("fake-unknown").fails(1, &["refused keyfold's token"]);
    vault
        .get(vault.admin("vault token create -policy=default -field=token").ok().trim())
        .fails(1, &["policy does not let"]);
    vault.scratch.keyfold(&["run", "-p", "acme", "true"]).fails(125, &["nothing to log in"]);
    let mut untrusting = vault.command("keyfold", &["secret", "get", "API_KEY", "-p", "acme"]);
    finish(untrusting.env("VAULT_TOKEN", ROOT).env_remove("VAULT_CACERT"), "")
        .fails(1, &["certificate"]);
    vault.admin("vault kv delete secret/acme/db").ok();
    vault.get(ROOT).fails(1, &["deleted"]);
    vault.admin("vault operator seal").ok();
    vault.get(ROOT).fails(1, &["Vault is sealed"]);
}

#[test]
fn a_token_is_renewed_while_idle_and_a_value_is_cached() {
    let vault = Vault::start();
    vault.scratch.write(
        "home/token",
        vault.admin("vault token create -policy=acme -period=4s -field=token").ok() + "\r\n",
    );
    let served = vault.gateway("token_file = 'token'");
    vault.changes(&served, "fake-second-value");
    std::thread::sleep(std::time::Duration::from_secs(6));
    vault.changes(&served, "fake-third-value");

    vault.admin("vault audit enable file file_path=$PWD/asked").ok();
    vault.scratch.write("home/keyfold.toml", "");
    vault
        .scratch
        .write(ENV, "A=ref+vault://secret/globex/db#password\nB=ref+vault://secret/globex/db#user");
    vault.scratch.write("home/profiles/acme/profile.toml", "refs = ['vault://secret/*']");
    vault
        .admin("vault kv put secret/globex/db password=fake-password user=fake-user; : > asked")
        .ok();
    finish(vault.command("keyfold", &["run", "-p", "acme", "true"]).env("VAULT_TOKEN", ROOT), "")
        .ok();
    let reads =
        vault.scratch.read("asked").lines().filter(|line| line.contains("data/globex/db")).count();
    assert_eq!(reads, 2, "one request and its answer");
}

#[test]
fn an_approle_logs_in_again_when_its_token_ends() {
    let vault = Vault::start();
    let role = vault.admin(
        "{ vault auth enable approle; vault write auth/approle/role/app token_policies=acme; } > /dev/null
        vault write -f -field=secret_id auth/approle/role/app/secret-id > home/secret-id
        vault read -field=role_id auth/approle/role/app/role-id",
    );
    let served =
        vault.gateway(&format!("role_id = '{}'\nsecret_id_file = 'secret-id'", role.ok().trim()));
    vault.changes(&served, "fake-second-value");
    vault.admin("vault token revoke -mode=path auth/approle/login").ok();
    vault.changes(&served, "fake-third-value");
    vault.scratch.write("home/secret-id", "fake-wrong");
    vault.get("").fails(1, &["refused the AppRole login"]);
}
