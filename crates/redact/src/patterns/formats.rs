//! The token formats. To add one, add a row: the tests build its examples from the row.

use crate::class::{ALNUM, ANY64, BASE64, Class, DIGIT, HEX, HEX_DASH, LOWER, UPPER, URL64, WORD};

pub(super) struct Format {
    pub(super) id: &'static str,
    pub(super) prefix: &'static str,
    /// Fixed stretches between the prefix and the last one.
    pub(super) parts: &'static [Part],
    pub(super) last: Part,
    pub(super) trust: Trust,
    /// Separators, besides `_` and `-`, after which the last stretch goes on.
    pub(super) joiners: &'static str,
    /// The prefix is context rather than part of the token.
    pub(super) keeps_prefix: bool,
}

/// A run of characters, and the text that follows it.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) class: &'static Class,
    pub(super) min: u16,
    pub(super) max: u16,
    pub(super) then: &'static str,
}

/// What it takes to believe a match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    /// The prefix and a minimum length. Vendors change lengths, so the whole run is masked.
    Prefix,
    /// Identifiers start so too: the body must not read as words.
    Body,
    /// Anything may start so: the length must be right too.
    Exact,
}

const fn part(class: &'static Class, min: u16, max: u16, then: &'static str) -> Part {
    Part { class, min, max, then }
}

const fn sure(id: &'static str, prefix: &'static str, class: &'static Class, min: u16) -> Format {
    let last = part(class, min, u16::MAX, "");
    Format { id, prefix, parts: &[], last, trust: Trust::Prefix, joiners: "", keeps_prefix: false }
}

const fn likely(id: &'static str, prefix: &'static str, class: &'static Class, min: u16) -> Format {
    Format { trust: Trust::Body, ..sure(id, prefix, class, min) }
}

const fn exact(
    id: &'static str,
    prefix: &'static str,
    class: &'static Class,
    min: u16,
    max: u16,
) -> Format {
    Format { trust: Trust::Exact, last: part(class, min, max, ""), ..sure(id, prefix, class, min) }
}

impl Format {
    const fn after(self, parts: &'static [Part]) -> Self {
        Self { parts, ..self }
    }

    const fn joined(self, joiners: &'static str) -> Self {
        Self { joiners, ..self }
    }

    const fn keeping_prefix(self) -> Self {
        Self { keeps_prefix: true, ..self }
    }

    pub(super) const fn first_part(&self) -> &Part {
        if let [first, ..] = self.parts { first } else { &self.last }
    }

    /// Whether a shape could start with `len` characters of base64url and then `next`.
    pub(super) fn may_break_at(&self, len: usize, next: u8) -> bool {
        let Part { min, max, then, .. } = self.parts[0];
        let text = URL64.run(then.as_bytes());
        match then.as_bytes().get(text) {
            Some(&byte) => byte == next && (min..=max).contains(&(len.wrapping_sub(text) as u16)),
            None => len == usize::from(min + self.last.min) + text,
        }
    }
}

static PADDED: Class = Class::alnum_and(b"_-=");
static DASHED: Class = Class::alnum_and(b"-");
static DOTTED: Class = Class::alnum_and(b"_-.");
static PATH: Class = Class::alnum_and(b"_-/@");
static ENCODED: Class = Class::alnum_and(b"+/=%");
static ENTRA: Class = Class::alnum_and(b"_-.~");
static UPPER_DASHED: Class = Class::of(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ-");

/// Formats with no prefix. Each has a first part that ends in a marker.
#[rustfmt::skip]
pub(super) static SHAPES: &[Format] = &[
    // Punctuation among the 4 characters before the marker leaves fewer of them in the word.
    likely("azure-client-secret", "", &ENTRA, 31).after(&[part(&URL64, 4, 4, "Q~")]),
    likely("azure-client-secret", "", &ENTRA, 31).after(&[part(&URL64, 3, 3, "Q~")]),
    likely("azure-client-secret", "", &ENTRA, 31).after(&[part(&URL64, 2, 2, "Q~")]),
    likely("azure-client-secret", "", &ENTRA, 31).after(&[part(&URL64, 1, 1, "Q~")]),
    exact("azure-devops-token", "", &ALNUM, 4, 4).after(&[part(&ALNUM, 76, 76, "AZDO")]),
    likely("terraform-token", "", &URL64, 60).after(&[part(&ALNUM, 14, 14, ".atlasv1.")]),
    likely("zhipu-key", "", &ALNUM, 16).after(&[part(&HEX, 32, 32, ".")]),
    likely("discord-bot-token", "", &URL64, 27).after(&[part(&URL64, 23, 64, "."), part(&URL64, 6, 6, ".")]),
    exact("telegram-bot-token", "", &URL64, 34, 36).after(&[part(&DIGIT, 8, 16, ":")]),
];

#[rustfmt::skip]
pub(super) static PREFIXED: &[Format] = &[
    // Model providers.
    likely("api-key", "sk-", &URL64, 16),
    sure("openai-key", "sk-proj-", &URL64, 32),
    sure("openai-key", "sk-svcacct-", &URL64, 32),
    sure("openai-key", "sk-admin-", &URL64, 32),
    sure("anthropic-key", "sk-ant-", &URL64, 32),
    sure("anthropic-key", "sk-ant-api03-", &URL64, 24),
    sure("anthropic-key", "sk-ant-admin01-", &URL64, 24),
    sure("anthropic-oauth-token", "sk-ant-oat01-", &URL64, 24),
    sure("anthropic-oauth-token", "sk-ant-ort01-", &URL64, 24),
    sure("openrouter-key", "sk-or-v1-", &ALNUM, 32),
    sure("moonshot-key", "sk-kimi-", &ALNUM, 20),
    sure("minimax-key", "sk-api-", &URL64, 64),
    likely("alibaba-key", "sk-sp-", &DOTTED, 10),
    likely("alibaba-key", "sk-ws-", &DOTTED, 10),
    sure("langfuse-key", "sk-lf-", &HEX_DASH, 36),
    sure("langfuse-public-key", "pk-lf-", &HEX_DASH, 36),
    sure("google-api-key", "AIza", &URL64, 35),
    sure("google-api-key", "AQ.Ab8RN6", &URL64, 32),
    sure("xai-key", "xai-", &ALNUM, 30),
    sure("groq-key", "gsk_", &ALNUM, 40),
    sure("perplexity-key", "pplx-", &ALNUM, 32),
    sure("cerebras-key", "csk-", &LOWER, 48),
    sure("nvidia-key", "nvapi-", &URL64, 60),
    sure("together-key", "tgp_v1_", &URL64, 43),
    likely("fireworks-key", "fw_", &ALNUM, 30),
    likely("fireworks-key", "fw-", &ALNUM, 30),
    sure("fireworks-key", "fpk_", &ALNUM, 30),
    sure("huggingface-token", "hf_", &ALNUM, 34),
    sure("huggingface-token", "api_org_", &ALNUM, 34),
    sure("replicate-token", "r8_", &ALNUM, 37),
    likely("fal-key", "fal_", &URL64, 10),
    likely("elevenlabs-key", "sk_", &ALNUM, 24),
    likely("cartesia-key", "sk_car_", &WORD, 20),
    exact("voyage-key", "pa-", &URL64, 43, 43),
    exact("voyage-key", "al-", &URL64, 43, 43),
    sure("jina-key", "jina_", &ALNUM, 60),
    sure("llamaindex-key", "llx-", &ALNUM, 44),
    sure("keyfold-token", "kfgt_", &HEX, 32),
    sure("langsmith-key", "lsv2_pt_", &ALNUM, 32),
    sure("langsmith-key", "lsv2_sk_", &ALNUM, 32),
    sure("pinecone-key", "pcsk_", &WORD, 60),
    sure("wandb-key", "wandb_v1_", &WORD, 60),
    sure("runpod-key", "rpa_", &ALNUM, 46),
    sure("devin-key", "apk_user_", &BASE64, 80),
    likely("devin-key", "apk_", &BASE64, 80),
    sure("devin-token", "cog_", &LOWER, 52),
    likely("aws-bedrock-key", "ABSK", &BASE64, 109),
    sure("aws-bedrock-key", "bedrock-api-key-", &BASE64, 32),
    likely("vercel-token", "vck_", &URL64, 56),
    likely("fernet-token", "gAAAA", &PADDED, 20),

    // Agent tools.
    sure("tavily-key", "tvly-", &ALNUM, 32),
    sure("tavily-key", "tvly-dev-", &ALNUM, 32),
    likely("exa-key", "exa_", &ALNUM, 10),
    exact("firecrawl-key", "fc-", &HEX, 32, 32),
    likely("browserbase-key", "bb_live_", &URL64, 10),
    exact("brave-key", "BSA", &URL64, 24, 40),
    sure("apify-token", "apify_api_", &ALNUM, 34),
    likely("agentmail-key", "am_", &ALNUM, 20),
    sure("agentmail-key", "am_org_", &ALNUM, 20),
    likely("retaindb-key", "retaindb_", &ALNUM, 10),
    likely("hindsight-key", "hsk-", &ALNUM, 10),
    likely("mem0-key", "mem0_", &ALNUM, 10),
    likely("byterover-key", "brv_", &ALNUM, 10),

    // Clouds and hosting.
    sure("aws-access-key-id", "AKIA", &UPPER, 16),
    exact("aws-access-key-id", "ASIA", &UPPER, 16, 16),
    exact("aws-access-key-id", "ABIA", &UPPER, 16, 16),
    exact("aws-access-key-id", "ACCA", &UPPER, 16, 16),
    exact("aws-appsync-key", "da2-", &LOWER, 26, 26),
    sure("aws-marketplace-token", "amzn.mws.", &HEX_DASH, 36),
    sure("google-oauth-token", "ya29.", &URL64, 20).joined("."),
    sure("google-oauth-token", "ya29.c.", &URL64, 20).joined("."),
    sure("google-client-secret", "GOCSPX-", &URL64, 28),
    likely("google-refresh-token", "1//0", &URL64, 40),
    sure("azure-storage-key", "AccountKey=", &BASE64, 86).keeping_prefix(),
    sure("azure-service-bus-key", "SharedAccessKey=", &BASE64, 32).keeping_prefix(),
    exact("alibaba-access-key-id", "LTAI", &ALNUM, 12, 20),
    sure("digitalocean-token", "dop_v1_", &ALNUM, 64),
    sure("digitalocean-token", "doo_v1_", &ALNUM, 64),
    sure("digitalocean-token", "dor_v1_", &ALNUM, 64),
    sure("cloudflare-token", "cfut_", &ALNUM, 48),
    sure("cloudflare-token", "cfat_", &ALNUM, 48),
    likely("cloudflare-origin-key", "v1.0-", &HEX, 146).after(&[part(&HEX, 24, 24, "-")]),
    likely("fly-token", "fo1_", &URL64, 43),
    sure("fly-token", "fm2_", &BASE64, 100),
    sure("fly-token", "fm1a_", &BASE64, 100),
    sure("fly-token", "fm1r_", &BASE64, 100),
    sure("heroku-key", "HRKU-", &URL64, 36),
    likely("vercel-token", "vcp_", &URL64, 56),
    likely("vercel-token", "vci_", &URL64, 56),
    likely("vercel-token", "vca_", &URL64, 56),
    likely("vercel-token", "vcr_", &URL64, 56),
    sure("netlify-token", "nfp_", &ALNUM, 36),
    likely("render-key", "rnd_", &ALNUM, 28),
    sure("deno-token", "ddp_", &ALNUM, 36),
    sure("deno-token", "ddo_", &ALNUM, 36),
    sure("scalingo-token", "tk-us-", &URL64, 48),
    sure("upcloud-token", "ucat_", &ALNUM, 24),
    sure("openshift-token", "sha256~", &URL64, 43),
    likely("tailscale-key", "tskey-", &DASHED, 16),
    sure("tailscale-key", "tskey-api-", &DASHED, 16),
    sure("tailscale-key", "tskey-auth-", &DASHED, 16),
    sure("pulumi-token", "pul-", &HEX, 40),

    // Secret managers.
    likely("vault-token", "hvs.", &URL64, 24),
    likely("vault-token", "hvb.", &URL64, 24),
    likely("vault-token", "hvr.", &ALNUM, 24),
    sure("doppler-token", "dp.pt.", &ALNUM, 40),
    sure("doppler-token", "dp.ct.", &ALNUM, 40),
    sure("doppler-token", "dp.st.", &ALNUM, 40).after(&[part(&URL64, 1, 35, ".")]),
    sure("doppler-token", "dp.st.", &ALNUM, 40),
    sure("doppler-token", "dp.sa.", &ALNUM, 40),
    sure("doppler-token", "dp.scim.", &ALNUM, 40),
    sure("doppler-token", "dp.audit.", &ALNUM, 40),
    sure("1password-token", "ops_eyJ", &ANY64, 100),
    exact("1password-secret-key", "A3-", &UPPER_DASHED, 32, 40),
    sure("age-secret-key", "AGE-SECRET-KEY-1", &UPPER, 58),

    // Databases.
    likely("databricks-token", "dapi", &HEX, 32),
    sure("supabase-token", "sbp_", &LOWER, 40),
    sure("supabase-key", "sb_secret_", &URL64, 31),
    likely("neon-key", "napi_", &ALNUM, 64),
    sure("planetscale-token", "pscale_tkn_", &URL64, 32),
    sure("planetscale-password", "pscale_pw_", &URL64, 32),
    sure("planetscale-token", "pscale_oauth_", &URL64, 32),
    sure("mongodb-secret", "mdb_sa_sk_", &URL64, 40),
    sure("cockroachdb-key", "CCDB1_", &WORD, 63),
    exact("clickhouse-secret", "4b1d", &ALNUM, 38, 38),
    sure("astra-token", "AstraCS:", &ALNUM, 20).joined(":"),
    sure("elastic-key", "essu_", &ANY64, 60),

    // Code hosts and CI.
    sure("github-token", "ghp_", &ALNUM, 20),
    sure("github-token", "github_pat_", &WORD, 40),
    sure("github-token", "gho_", &ALNUM, 20),
    sure("github-token", "ghu_", &ALNUM, 20),
    sure("github-token", "ghs_", &ALNUM, 20).joined("."),
    sure("github-token", "ghs_", &URL64, 20).after(&[part(&DIGIT, 1, 12, "_")]).joined("."),
    sure("github-token", "ghr_", &ALNUM, 20),
    sure("gitlab-token", "glpat-", &URL64, 20).joined("."),
    sure("gitlab-token", "gloas-", &URL64, 20),
    sure("gitlab-token", "gldt-", &URL64, 20),
    sure("gitlab-token", "glrt-", &URL64, 20).joined("."),
    sure("gitlab-token", "glrtr-", &DOTTED, 10),
    sure("gitlab-token", "GR1348941", &URL64, 20),
    sure("gitlab-token", "glcbt-", &URL64, 20).joined("."),
    sure("gitlab-token", "glptt-", &URL64, 20),
    sure("gitlab-token", "glft-", &URL64, 20),
    sure("gitlab-token", "glimt-", &URL64, 20),
    sure("gitlab-token", "glagent-", &URL64, 20),
    sure("gitlab-token", "glsoat-", &URL64, 20),
    sure("gitlab-token", "glffct-", &URL64, 20),
    sure("gitlab-token", "glwt-", &URL64, 10),
    exact("bitbucket-password", "ATBB", &ALNUM, 32, 32),
    sure("bitbucket-token", "BBDC-", &BASE64, 32),
    sure("atlassian-token", "ATATT3", &PADDED, 20),
    likely("segment-token", "sgp_", &ALNUM, 64),
    sure("sourcegraph-token", "sgp_", &HEX, 40).after(&[part(&ALNUM, 5, 16, "_")]),
    sure("sourcegraph-token", "sgp_", &ALNUM, 40),
    sure("circleci-token", "CCIPAT_", &WORD, 63),
    sure("circleci-token", "CCIPRJ_", &WORD, 63),
    sure("buildkite-token", "bkua_", &LOWER, 40),
    sure("buildkite-token", "bkaa_", &URL64, 73).joined("."),
    sure("buildkite-token", "bkar_", &URL64, 73).joined("."),
    sure("buildkite-token", "bkct_", &URL64, 73).joined("."),
    sure("buildkite-token", "bkaj_", &URL64, 73).joined("."),
    exact("harness-token", "pat.", &ALNUM, 20, 20).after(HARNESS),
    exact("harness-token", "sat.", &ALNUM, 20, 20).after(HARNESS),
    exact("octopus-key", "API-", &UPPER, 26, 32),

    // Package registries.
    sure("npm-token", "npm_", &ALNUM, 36),
    sure("keyfold-master-key", "kfmk1_", &URL64, 43),
    likely("pypi-token", "pypi-", &URL64, 65),
    exact("cargo-token", "cio", &ALNUM, 32, 32),
    sure("rubygems-key", "rubygems_", &HEX, 48),
    exact("nuget-key", "oy2", &LOWER, 43, 43),
    sure("clojars-token", "CLOJARS_", &LOWER, 60),
    sure("packagist-token", "packagist_ort_", &HEX, 64),
    sure("packagist-token", "packagist_out_", &HEX, 64),
    sure("packagist-token", "packagist_acs_", &HEX, 64),
    sure("docker-token", "dckr_pat_", &URL64, 27),
    sure("docker-token", "dckr_oat_", &URL64, 27),
    sure("docker-swarm-token", "SWMTKN-1-", &LOWER, 50),
    sure("docker-swarm-key", "SWMKEY-1-", &BASE64, 40),
    exact("jfrog-key", "AKCp", &ALNUM, 69, 69),
    exact("jfrog-token", "cmVmd", &ALNUM, 59, 59),
    sure("cloudsmith-key", "csa_", &ALNUM, 36),

    // Chat and mail.
    sure("slack-token", "xoxb-", &DASHED, 20),
    sure("slack-token", "xoxp-", &DASHED, 20),
    sure("slack-token", "xapp-", &DASHED, 20).after(&[part(&DIGIT, 1, 2, "-")]),
    sure("slack-token", "xoxa-", &DASHED, 8),
    sure("slack-token", "xoxr-", &DASHED, 8),
    sure("slack-token", "xoxs-", &DASHED, 20),
    sure("slack-token", "xoxc-", &DASHED, 20),
    sure("slack-cookie", "xoxd-", &ENCODED, 40),
    sure("slack-token", "xoxe.xoxp-", &DASHED, 20),
    sure("slack-token", "xoxe.xoxb-", &DASHED, 20),
    sure("slack-token", "xoxe-", &DASHED, 20),
    sure("slack-webhook", "hooks.slack.com/services/", &PATH, 40).keeping_prefix(),
    sure("slack-webhook", "hooks.slack.com/workflows/", &PATH, 40).keeping_prefix(),
    sure("slack-webhook", "hooks.slack.com/triggers/", &PATH, 40).keeping_prefix(),
    sure("discord-webhook", "discord.com/api/webhooks/", &URL64, 40).after(SNOWFLAKE).keeping_prefix(),
    sure("discord-webhook", "discordapp.com/api/webhooks/", &URL64, 40).after(SNOWFLAKE).keeping_prefix(),
    sure("teams-webhook", "webhook.office.com/webhookb2/", &PATH, 36).keeping_prefix(),
    exact("telegram-bot-token", "bot", &URL64, 34, 36).after(&[part(&DIGIT, 8, 16, ":")]).keeping_prefix(),
    likely("matrix-token", "syt_", &ANY64, 28),
    exact("twilio-key-id", "SK", &HEX, 32, 32),
    likely("meta-token", "EAA", &ALNUM, 100),
    sure("sendgrid-key", "SG.", &URL64, 43).after(&[part(&URL64, 20, 24, ".")]),
    sure("brevo-key", "xkeysib-", &DASHED, 64),
    exact("mailgun-key", "key-", &LOWER, 32, 32),
    sure("mailersend-token", "mlsn.", &ALNUM, 30),
    exact("resend-key", "re_", &ALNUM, 24, 24).after(&[part(&ALNUM, 8, 8, "_")]),
    sure("nylas-key", "nyk_", &ALNUM, 67),
    sure("onesignal-key", "os_v2_app_", &LOWER, 100),
    sure("onesignal-key", "os_v2_org_", &LOWER, 100),

    // Payments and commerce.
    sure("stripe-key", "sk_live_", &ALNUM, 20),
    sure("stripe-key", "sk_test_", &ALNUM, 20),
    sure("stripe-key", "rk_live_", &ALNUM, 20),
    sure("stripe-key", "rk_test_", &ALNUM, 20),
    sure("webhook-secret", "whsec_", &BASE64, 32),
    sure("square-token", "sq0atp-", &URL64, 22),
    sure("square-secret", "sq0csp-", &URL64, 43),
    exact("square-token", "EAAA", &URL64, 22, 60),
    sure("shopify-token", "shpat_", &ALNUM, 32),
    sure("shopify-token", "shpca_", &ALNUM, 32),
    sure("shopify-token", "shppa_", &ALNUM, 32),
    sure("shopify-secret", "shpss_", &ALNUM, 32),
    sure("paddle-key", "pdl_live_apikey_", &WORD, 53),
    sure("polar-token", "polar_oat_", &URL64, 20),
    sure("polar-token", "polar_pat_", &URL64, 20),
    sure("razorpay-key-id", "rzp_live_", &ALNUM, 14),
    sure("flutterwave-key", "FLWSECK_TEST-", &ALNUM, 32),
    sure("flutterwave-key", "FLWSECK-", &ALNUM, 32),
    sure("xendit-key", "xnd_production_", &ALNUM, 56),
    sure("ramp-secret", "ramp_sec_", &ALNUM, 48),
    sure("mercury-token", "mercury_production_", &WORD, 52),
    sure("duffel-token", "duffel_live_", &URL64, 43),
    exact("easypost-key", "EZAK", &ALNUM, 54, 54),
    exact("easypost-key", "EZTK", &ALNUM, 54, 54),
    sure("shippo-token", "shippo_live_", &HEX, 40),

    // Work tools and monitoring.
    sure("notion-token", "ntn_", &ALNUM, 40),
    sure("linear-key", "lin_api_", &ALNUM, 40),
    exact("airtable-token", "pat", &HEX, 64, 64).after(&[part(&ALNUM, 14, 14, ".")]),
    exact("hubspot-token", "pat-", &HEX_DASH, 36, 36).after(&[part(&LOWER, 3, 3, "-")]),
    sure("figma-token", "figd_", &URL64, 38),
    likely("dropbox-token", "sl.", &URL64, 130),
    likely("dropbox-token", "sl.u.", &URL64, 130),
    likely("salesforce-token", "00", &DOTTED, 80).after(&[part(&ALNUM, 13, 13, "!")]),
    sure("postman-key", "PMAK-", &HEX_DASH, 59),
    sure("postman-key", "PMAT-", &ALNUM, 26),
    likely("adobe-secret", "p8e-", &DASHED, 32),
    sure("readme-key", "rdme_", &LOWER, 70),
    sure("prefect-key", "pnu_", &ALNUM, 36),
    sure("sentry-token", "sntryu_", &HEX, 64),
    sure("sentry-token", "sntrys_", &ANY64, 44),
    sure("grafana-token", "glsa_", &ALNUM, 32),
    likely("grafana-token", "glc_", &BASE64, 32),
    sure("grafana-key", "eyJrIjoi", &BASE64, 60),
    sure("newrelic-key", "NRAK-", &UPPER, 27),
    sure("newrelic-key", "NRII-", &URL64, 32),
    sure("dynatrace-token", "dt0c01.", &UPPER, 64).after(&[part(&UPPER, 24, 24, ".")]),
    likely("posthog-key", "phx_", &URL64, 41),

    // Formats of no one vendor.
    likely("jwt", "eyJ", &URL64, 8).after(&[part(&PADDED, 7, 4096, ".")]).joined("."),
    likely("jwt", "eyJ", &URL64, 16).after(&[part(&URL64, 7, 256, "."), part(&URL64, 0, 7, ".")]).joined("."),
];

const HARNESS: &[Part] = &[part(&URL64, 22, 22, "."), part(&ALNUM, 24, 24, ".")];
const SNOWFLAKE: &[Part] = &[part(&DIGIT, 17, 20, "/")];
