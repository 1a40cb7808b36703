//! The delegation tokens that a job brings for other services, and that lapse unless renewed.

use creel_control::Refused;
use creel_storage::HDFS_TOKEN;
use creel_yarn::messages::{Credentials, Token};
use serde::{Deserialize, Serialize};
use serde_with::base64::Base64;
use serde_with::serde_as;

/// YARN renews these too.
const OTHER_KINDS: [&str; 3] = ["kms-dt", "WEBHDFS delegation", "SWEBHDFS delegation"];
const MOST_TOKENS: usize = 100;
const MOST_BYTES: usize = 256 << 10;

/// Stored until the job has ended and they are cancelled.
#[serde_as]
#[derive(Serialize, Deserialize)]
pub struct JobTokens {
    #[serde_as(as = "Base64")]
    file: Vec<u8>,
    /// Its submitter may want to go on using them.
    pub cancels: bool,
    /// The job gets new ones by itself, so it does not matter if these lapse.
    pub has_keytab: bool,
}

impl JobTokens {
    /// `None` if the token file holds none.
    pub fn among(file: &[u8], cancels: bool, has_keytab: bool) -> Result<Option<Self>, Refused> {
        let mut kept = Credentials { secrets: Vec::new(), ..read(file) };
        let lapses = |it: &Token| it.kind == HDFS_TOKEN || OTHER_KINDS.contains(&it.kind.as_str());
        kept.tokens.retain(|entry| entry.token.as_ref().is_some_and(lapses));
        let file = kept.to_file();
        if kept.tokens.len() > MOST_TOKENS || file.len() > MOST_BYTES {
            let message = format!(
                "a job has at most {MOST_TOKENS} tokens to renew, of {MOST_BYTES} bytes in all"
            );
            return Err(Refused::new("bad-job", message));
        }
        Ok((!kept.tokens.is_empty()).then_some(Self { file, cancels, has_keytab }))
    }

    /// Each once, though a client may file one under several names.
    pub fn tokens(&self) -> Vec<Token> {
        let mut tokens = Vec::<Token>::new();
        for token in read(&self.file).tokens.into_iter().filter_map(|entry| entry.token) {
            let is_same =
                |it: &Token| (&it.identifier, &it.password) == (&token.identifier, &token.password);
            match tokens.iter_mut().find(|it| is_same(it)) {
                // Under its name service, it is found whichever name node leads.
                Some(known) if token.service.starts_with("ha-") => *known = token,
                Some(_) => {}
                None => tokens.push(token),
            }
        }
        tokens
    }
}

fn read(file: &[u8]) -> Credentials {
    Credentials::from_file(file).unwrap_or_default()
}
