//! The library's errors, with their cause in plain words and a remedy.

use crate::Keytab;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

const NOT_OURS: &str = "the ticket is for a service name that this server does not have; call the \
                        server by the host name in its principal, or add that name to its keytab";
const STALE_KEY: &str = "the server's keytab lacks the key that the ticket was made with; export \
                         the key again with kadmin's ktadd, or if the keytab is newer, run kinit";
const CLOCKS: &str = "the clocks of the caller, the server and the KDC differ by more than \
                      Kerberos allows, as a rule five minutes; set them by NTP";

/// By a part of the library's message, since SPNEGO renumbers the codes. Those messages are in
/// English, because Creel sets no locale. The first that fits counts.
const CAUSES: &[(&str, &str)] = &[
    ("No Kerberos credentials available", "there is no Kerberos ticket; run kinit"),
    ("No credentials cache found", "there is no Kerberos ticket; run kinit"),
    ("Ticket expired", "the Kerberos ticket has expired; run kinit"),
    ("credential has expired", "the Kerberos ticket has expired; run kinit"),
    ("Clock skew too great", CLOCKS),
    ("Ticket not yet valid", CLOCKS),
    ("not found in keytab (ticket kvno", NOT_OURS),
    ("No key table entry found", NOT_OURS),
    ("in keytab", STALE_KEY),
    ("using keytab key", STALE_KEY),
    (
        "not found in Kerberos database",
        "the KDC does not know that name; call the server by the host name in its principal, or \
         have the principal added",
    ),
    ("Password incorrect", "the key is out of date; export it again with kadmin's ktadd"),
    ("Preauthentication failed", "the key is out of date; export it again with kadmin's ktadd"),
    ("Request is a replay", "this proof was shown before; make a new one for each request"),
    ("Cannot contact any KDC", "the KDC does not answer; check its address in krb5.conf"),
    ("Cannot find KDC", "the realm has no KDC in krb5.conf; add it"),
];

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// The library's words may quote a caller's, so they are made safe to print.
    pub(crate) fn explaining(words: &str) -> Self {
        let words: String = words.chars().filter(|it| !it.is_control()).take(512).collect();
        Self(match CAUSES.iter().find(|(part, _)| words.contains(part)) {
            Some((_, cause)) => format!("{cause} (Kerberos says: {words})"),
            None => format!("Kerberos says: {words}"),
        })
    }

    pub(crate) fn at_server(self, keytab: &Keytab) -> Self {
        match self.0.starts_with(NOT_OURS) {
            true => Self(format!("{self}. It has {}", keytab.listing())),
            false => self,
        }
    }
}
