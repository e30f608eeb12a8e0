//! What a key of the policy file is: its name, the shape of its value, and how `diff` compares it.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) about: &'static str,
    pub(super) required: bool,
    /// The value that means the same as leaving the key out, as `diff` spells it.
    pub(super) default: Option<&'static str>,
    pub(super) compared: Compared,
}

pub(crate) const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Key {
    let default = if let Shape::Flag = shape { Some("false") } else { None };
    Key { name, shape, about, required: false, default, compared: Compared::AsWritten }
}

pub(super) const fn required(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { required: true, ..optional(name, shape, about) }
}

impl Key {
    pub(super) const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(super) const fn compared(self, compared: Compared) -> Self {
        Self { compared, ..self }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// How `diff` compares a key's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compared {
    /// Whatever their spelling and order.
    AsWritten,
    /// Likewise, but without showing them, since a secret may have been pasted here.
    Privately,
    /// Likewise, except that it matters which comes first.
    WithFirstApart,
    /// By code of its own, from the loaded policy.
    AsLoaded,
    /// Not at all, since the key has no effect of its own on traffic.
    Never,
}

/// What a file holds.
#[derive(Clone, Copy)]
pub(crate) enum Content {
    Certificates,
    RevocationLists,
    PublicKeys,
    Schema,
}

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Text,
    /// The path of a file that holds nothing secret.
    File(Content),
    Flag,
    /// A whole number from zero.
    Number,
    /// A whole number from one.
    Count,
    Size,
    Duration,
    /// A duration that may be zero.
    Delay,
    Rate,
    Word(&'static [&'static str]),
    /// `{ file: PATH }` or `{ env: NAME }`.
    Secret,
    /// Any JSON.
    Any,
    /// A map with these keys.
    Section(&'static [Key]),
    /// A map whose keys the author chooses.
    Named(&'static Shape),
    /// A list, or one value.
    List(&'static Shape),
    /// A list with something in it, or one value.
    Several(&'static Shape),
    /// The first shape for a scalar, and the second for a map.
    Either(&'static Shape, &'static Shape),
}

impl Shape {
    pub(super) fn holds_secret(self) -> bool {
        match self {
            Self::Secret => true,
            Self::Section(keys) => keys.iter().any(|key| key.shape.holds_secret()),
            Self::Named(item) | Self::List(item) | Self::Several(item) | Self::Either(_, item) => {
                item.holds_secret()
            }
            _ => false,
        }
    }
}
