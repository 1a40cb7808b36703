//! The bytes of MapReduce's shuffle: its secret, its signatures, and the framing of map output.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Buf;
use subtle::ConstantTimeEq;

use crate::credentials::{read_field, write_count, write_fields};
use crate::tokens::MasterKey;

/// The key of the shuffle's entry among a launch context's services.
pub const SERVICE: &str = "mapreduce_shuffle";

/// The job's secret, from the token that its master gives the service.
pub fn secret_in(mut service_data: &[u8]) -> Option<Vec<u8>> {
    let _identifier = read_field(&mut service_data)?;
    read_field(&mut service_data)
}

/// A reducer signs what it asks for, and expects its signature signed in return. `None` if
/// `signature` was not made with `secret`.
pub fn countersign(
    secret: &[u8],
    port: u16,
    path_and_query: &str,
    signature: &str,
) -> Option<String> {
    let sign = |text: &str| STANDARD.encode(MasterKey::new(0, secret).password(text.as_bytes()));
    let expected = sign(&format!("{port}{path_and_query}"));
    bool::from(expected.as_bytes().ct_eq(signature.as_bytes())).then(|| sign(signature))
}

/// Where one reducer's part lies in a map's output file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Partition {
    pub offset: u64,
    uncompressed_length: u64,
    pub length: u64,
}

impl Partition {
    /// The index file holds one entry for each reducer, in order.
    pub const INDEX_ENTRY_BYTES: usize = 24;

    pub fn from_index_entry(entry: [u8; Self::INDEX_ENTRY_BYTES]) -> Self {
        let mut entry = entry.as_slice();
        Self {
            offset: entry.get_u64(),
            uncompressed_length: entry.get_u64(),
            length: entry.get_u64(),
        }
    }

    /// Goes before the partition's bytes.
    pub fn header(self, map: &str, reducer: u32) -> Vec<u8> {
        let mut header = Vec::new();
        write_fields(&mut header, &[map.as_bytes()]);
        for number in [self.length, self.uncompressed_length, reducer.into()] {
            write_count(&mut header, number as usize);
        }
        header
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_for_one_secret_port_and_query() {
        let signature = STANDARD.encode(MasterKey::new(0, b"key").password(b"80/mapOutput?job=1"));
        assert!(countersign(b"key", 80, "/mapOutput?job=1", &signature).is_some());
        assert_eq!(countersign(b"other", 80, "/mapOutput?job=1", &signature), None);
        assert_eq!(countersign(b"key", 81, "/mapOutput?job=1", &signature), None);
        assert_eq!(countersign(b"key", 80, "/mapOutput?job=2", &signature), None);
    }

    #[test]
    fn lengths_past_four_gigabytes_fit_in_a_header() {
        let partition = Partition { offset: 0, uncompressed_length: 200, length: 1 << 32 };
        assert_eq!(partition.header("m", 3), [1, b'm', 0x8b, 1, 0, 0, 0, 0, 0x8f, 200, 3]);
    }
}
