//! Tools whose subcommand says what they do: containers, clusters, clouds and packages.

use super::catalogue::*;
use crate::{
    Rule,
    args::{Args, among, subcommand},
    shell::{Call, Walk},
};

const ENGINES: &str = "docker podman nerdctl";
const TERRAFORM: &str = "terraform tofu terragrunt";

/// The programs, a [`subcommand`] pattern, the words of which one must be there if any are given,
/// and the rule.
#[rustfmt::skip]
static ROWS: &[(&str, &str, &str, &Rule)] = &[
    (ENGINES, "stop|kill|restart", "", &CONTAINER_STOP),
    (ENGINES, "container|compose|pod stop|kill|restart|down", "", &CONTAINER_STOP),
    (ENGINES, "rm|rmi", "", &CONTAINER_DELETE),
    (ENGINES, "container|compose|volume|image|system|pod|stack|service rm|remove|prune|reset", "", &CONTAINER_DELETE),
    (ENGINES, "compose down", "-v --volumes --rmi", &CONTAINER_DELETE),
    (ENGINES, "context use", "", &CONTAINER_HOST),
    ("docker-compose podman-compose", "stop|kill|restart|down", "", &CONTAINER_STOP),
    ("docker-compose podman-compose", "rm", "", &CONTAINER_DELETE),
    ("docker-compose podman-compose", "down", "-v --volumes --rmi", &CONTAINER_DELETE),
    ("kubectl oc", "delete|drain", "", &KUBERNETES),
    ("kubectl oc", "replace|apply", "--force --prune", &KUBERNETES),
    ("kubectl oc", "scale", "--replicas=0 0", &KUBERNETES),
    ("helm helmfile", "uninstall|delete|del|un|destroy", "", &KUBERNETES),
    ("kind minikube k3d eksctl kops argocd flux velero kubeadm", ".. delete|uninstall|reset", "", &KUBERNETES),
    (TERRAFORM, "destroy|force-unlock", "", &INFRASTRUCTURE),
    (TERRAFORM, "run-all destroy", "", &INFRASTRUCTURE),
    (TERRAFORM, "apply", "-destroy --destroy -auto-approve --auto-approve", &INFRASTRUCTURE),
    (TERRAFORM, "state|workspace rm|push|delete", "", &INFRASTRUCTURE),
    ("pulumi cdk cdktf vagrant serverless sls sam", "destroy|down|remove|delete", "", &INFRASTRUCTURE),
    ("pulumi", "stack rm", "", &INFRASTRUCTURE),
    ("aws", "s3 rm|rb", "", &CLOUD),
    ("aws", "s3 sync", "--delete", &CLOUD),
    ("aws", "* delete-*|terminate-*|purge-*|batch-delete-*|deregister-*|schedule-key-deletion|close-account", "", &CLOUD),
    ("gcloud az doctl hcloud openstack oci linode-cli ibmcloud scw wrangler", ".. delete|delete-batch|purge|destroy|terminate", "", &CLOUD),
    ("gcloud", "storage rm", "", &CLOUD),
    ("gsutil s3cmd mc bq vercel", "rm|rb|del|remove", "", &CLOUD),
    ("gsutil", "rsync", "-d", &CLOUD),
    ("rclone", "purge|delete|sync", "", &CLOUD),
    ("fly flyctl", ".. destroy", "", &CLOUD),
    ("heroku", "destroy|apps:destroy|addons:destroy|pg:reset", "", &CLOUD),
    ("npm pnpm cargo gem", "unpublish|yank", "", &CLOUD),
    ("vault bao", "kv|secrets .. delete|destroy|disable", "", &CLOUD),
    ("gh glab", "repo|release delete", "", &GIT_DELETE_REMOTE),
    ("gh glab", "api", "DELETE -XDELETE --method=DELETE", &CLOUD),
    ("dropdb dropuser pg_dropcluster", "", "", &SQL_DROP),
    ("mysqladmin mariadb-admin", "drop", "", &SQL_DROP),
    ("mongorestore pg_restore", "", "--drop --clean", &SQL_DROP),
    ("rails rake", "db:drop|db:reset|db:purge", "", &SQL_DROP),
    ("prisma supabase", "migrate|db reset", "", &SQL_DROP),
    ("manage.py django-admin", "flush|reset_db", "", &SQL_TRUNCATE),
    ("artisan", "migrate:fresh|migrate:reset|migrate:refresh|db:wipe", "", &SQL_DROP),
    ("alembic", "downgrade base", "", &SQL_DROP),
    ("flyway liquibase sequelize sequelize-cli typeorm", "clean|drop-all|db:drop|schema:drop", "", &SQL_DROP),
    ("mix", "ecto.drop|ecto.reset", "", &SQL_DROP),
    ("kafka-topics kafka-topics.sh", "", "--delete", &SQL_DROP),
    ("etcdctl", "del", "--prefix --from-key", &SQL_TRUNCATE),
    ("service rc-service invoke-rc.d", "* stop|restart|force-stop", "", &STOP_SERVICE),
    ("supervisorctl pm2 launchctl", "stop|restart|kill|delete|shutdown|unload|bootout|kickstart|remove", "", &STOP_SERVICE),
    ("brew", "services stop|restart", "", &STOP_SERVICE),
    ("hermes", "gateway stop|restart|uninstall", "", &STOP_AGENT),
    ("hermes", "update|uninstall", "", &STOP_AGENT),
    ("hermes", "config set approvals*|security*|command_allowlist*", "", &WRITE_AGENT),
    ("lvremove vgremove pvremove", "", "", &MAKE_FILESYSTEM),
    ("zfs zpool", "destroy", "", &MAKE_FILESYSTEM),
    ("ufw", "disable|reset", "", &FIREWALL),
    ("nft", "flush", "", &FIREWALL),
    ("apt apt-get aptitude dnf yum zypper apk snap", "remove|purge|autoremove|erase|del", "", &UNINSTALL),
];

pub(crate) fn judge(walk: &mut Walk<'_>, call: Call<'_>) {
    if among(call.name, ENGINES) {
        engine(walk, call);
    }
    let is_dry = |arg: &String| {
        let (flag, value) = arg.split_once('=').unwrap_or((arg, ""));
        (among(flag, "--dry-run --dryrun -dry-run --what-if --simulate --preview-only")
            && !among(value, "none false"))
            || (flag == "help" && call.name == "aws" && Some(arg) == call.args.last())
            || (flag == "-s" && call.name.starts_with("apt"))
    };
    for (_, pattern, needed, rule) in ROWS
        .iter()
        .filter(|(programs, ..)| programs.contains(call.name) && among(call.name, programs))
    {
        let armed = needed.is_empty() || call.args.iter().any(|arg| among(arg, needed));
        walk.flag_if(
            armed && subcommand(call.args, pattern).is_some() && !call.args.iter().any(is_dry),
            rule,
        );
    }
}

/// Whether a container tool is pointed at another engine.
pub(super) fn engine(walk: &mut Walk<'_>, call: Call<'_>) {
    let (global, _) = Args::leading(
        call.args,
        "-H -c -l --host --context --url --connection --identity --config",
        0,
    );
    let elsewhere = global
        .values("-H -c --host --context --url --connection")
        .any(|engine| !engine.starts_with("unix:") && engine != "default");
    walk.flag_if(elsewhere || global.has("-r --remote"), &CONTAINER_HOST);
}
