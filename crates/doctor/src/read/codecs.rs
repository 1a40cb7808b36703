//! Undoes the compression of a stream, known by its first bytes. Spark's lz4, snappy and lzf come
//! in the framings of their Java libraries, which the usual tools do not read.

use std::io::{self, BufRead, BufReader, Cursor, Read};

const LZ4_MAGIC: &[u8] = b"LZ4Block";
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The most that lz4-java writes, and a thousand times Spark's default.
const LARGEST_BLOCK: usize = 32 << 20;

pub fn decompressed<'a>(mut stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    stream.by_ref().take(8).read_to_end(&mut magic)?;
    let stream = Cursor::new(magic.clone()).chain(stream);
    let blocks = |stream, next| {
        Box::new(Blocks { stream: BufReader::new(stream), next, block: Cursor::default() })
    };
    Ok(match &magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stream)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(stream)?),
        LZ4_MAGIC => blocks(stream, lz4_block as NextBlock),
        SNAPPY_MAGIC => blocks(stream, snappy_block),
        [b'Z', b'V', 0 | 1, ..] => blocks(stream, lzf_block),
        _ => Box::new(stream),
    })
}

type NextBlock = fn(&mut dyn Read) -> io::Result<Vec<u8>>;

struct Blocks<R> {
    stream: BufReader<R>,
    next: NextBlock,
    block: Cursor<Vec<u8>>,
}

impl<R: Read> Read for Blocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.stream.fill_buf()?.is_empty() {
            self.block = Cursor::new((self.next)(&mut self.stream)?);
        }
        self.block.read(buffer)
    }
}

/// The magic, a method, the packed and plain lengths, a checksum, and the data.
fn lz4_block(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    const STORED: u8 = 0x10;
    if array::<8>(stream)? != LZ4_MAGIC {
        return Err(io::Error::other("not an lz4 block"));
    }
    let [method] = array(stream)?;
    let packed_length = u32::from_le_bytes(array(stream)?) as usize;
    let plain_length = bounded(u32::from_le_bytes(array(stream)?) as usize)?;
    let _checksum = array::<4>(stream)?;
    let packed = bytes(stream, packed_length)?;
    match method & 0xf0 {
        STORED => Ok(packed),
        // lz4 shrinks data by less than 256 to 1, so a damaged length cannot make us allocate much.
        _ => lz4_flex::decompress(&packed, plain_length.min(packed_length * 256))
            .map_err(io::Error::other),
    }
}

/// A length and the data, or the stream's 16-byte header, which may come again.
fn snappy_block(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let length = array::<4>(stream)?;
    if SNAPPY_MAGIC.starts_with(&length) {
        return array::<12>(stream).map(|_| Vec::new());
    }
    let packed = bytes(stream, u32::from_be_bytes(length) as usize)?;
    bounded(snap::raw::decompress_len(&packed)?)?;
    Ok(snap::raw::Decoder::new().decompress_vec(&packed)?)
}

/// `ZV`, whether it is packed, its length, the plain length if packed, and the data.
fn lzf_block(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let [b'Z', b'V', is_packed, high, low] = array(stream)? else {
        return Err(io::Error::other("not an lzf block"));
    };
    let length = u16::from_be_bytes([high, low]).into();
    if is_packed == 0 {
        return bytes(stream, length);
    }
    let plain_length = u16::from_be_bytes(array(stream)?).into();
    lzf::decompress(&bytes(stream, length)?, plain_length)
        .map_err(|error| io::Error::other(error.to_string()))
}

fn bounded(length: usize) -> io::Result<usize> {
    match length {
        ..=LARGEST_BLOCK => Ok(length),
        _ => Err(io::Error::other(format!(
            "a block is over the limit of {} MB",
            LARGEST_BLOCK >> 20
        ))),
    }
}

fn array<const N: usize>(stream: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut array = [0; N];
    array.copy_from_slice(&bytes(stream, N)?);
    Ok(array)
}

fn bytes(stream: &mut dyn Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(bounded(length)?);
    match stream.take(length as u64).read_to_end(&mut bytes)? == length {
        true => Ok(bytes),
        false => Err(io::Error::other("its last block is incomplete")),
    }
}
