//! Walks AMQP-encoded values in place.
//!
//! Anyone who can send a message chooses these bytes. serde_amqp recurses into nested values, allocates the
//! lengths that they claim and copies bodies; this walk does none of that, and steps over what is not asked for.

/// The bytes are not AMQP. It carries none of them, since they may be a payload.
#[derive(Debug, PartialEq)]
pub struct Malformed;

/// One value: its format code, and its bytes after the code and size.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    /// What a described value is described as, if that is a number.
    pub descriptor: Option<i64>,
    code: u8,
    bytes: &'a [u8],
}

/// Values that follow one another.
pub struct Values<'a>(pub &'a [u8]);

const DESCRIBED: u8 = 0x00;

impl<'a> Values<'a> {
    fn split(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    fn plain(&mut self) -> Result<Value<'a>, Malformed> {
        let code = self.split(1)?[0];
        // The upper half of a format code gives the width of every type, known or not.
        let length = match code >> 4 {
            0x4 => 0,
            width @ 0x5..=0x9 => 1 << (width - 5),
            0xa | 0xc | 0xe => unsigned(self.split(1)?) as usize,
            0xb | 0xd | 0xf => unsigned(self.split(4)?) as usize,
            _ => return Err(Malformed),
        };
        Ok(Value { descriptor: None, code, bytes: self.split(length)? })
    }

    fn described(&mut self) -> Result<Value<'a>, Malformed> {
        let mut descriptor = None;
        while let Some(rest) = self.0.strip_prefix(&[DESCRIBED]) {
            self.0 = rest;
            descriptor = descriptor.or(self.plain()?.integer());
        }
        Ok(Value { descriptor, ..self.plain()? })
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Result<Value<'a>, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.described().inspect_err(|_| self.0 = &[]))
    }
}

fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl<'a> Value<'a> {
    /// An integer of any width, or a timestamp in milliseconds.
    pub fn integer(self) -> Option<i64> {
        match self.code {
            0x43 | 0x44 | 0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80 => {
                unsigned(self.bytes).try_into().ok()
            }
            0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 | 0x83 => {
                let padding = 64 - 8 * self.bytes.len();
                Some((unsigned(self.bytes) as i64) << padding >> padding)
            }
            _ => None,
        }
    }

    /// A string or a symbol.
    pub fn text(self) -> Option<&'a str> {
        matches!(self.code, 0xa1 | 0xa3 | 0xb1 | 0xb3).then(|| str::from_utf8(self.bytes).ok())?
    }

    pub fn double(self) -> Option<f64> {
        (self.code == 0x82).then(|| f64::from_bits(unsigned(self.bytes)))
    }

    pub fn uuid(self) -> Option<u128> {
        (self.code == 0x98).then(|| self.bytes.try_into().ok().map(u128::from_be_bytes))?
    }

    /// The items of a list, or the keys and values of a map in turn. Null has none.
    fn items(self) -> Result<Values<'a>, Malformed> {
        let count_width = match self.code {
            0x40 | 0x45 => 0,
            0xc0 | 0xc1 => 1,
            0xd0 | 0xd1 => 4,
            _ => return Err(Malformed),
        };
        self.bytes.get(count_width..).map(Values).ok_or(Malformed)
    }

    /// A field of a list. Trailing fields may be left out.
    pub fn field(self, index: usize) -> Result<Option<Value<'a>>, Malformed> {
        self.items()?.nth(index).transpose()
    }

    /// Visits the entries of a map whose keys are text.
    pub fn each_entry(self, mut visit: impl FnMut(&'a str, Value<'a>)) -> Result<(), Malformed> {
        let mut items = self.items()?;
        while let Some(key) = items.next() {
            let (key, value) = (key?, items.next().ok_or(Malformed)??);
            if let Some(key) = key.text() {
                visit(key, value);
            }
        }
        Ok(())
    }
}
