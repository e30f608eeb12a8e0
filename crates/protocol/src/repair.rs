//! The slips that have only one reading, and so are put right rather than refused.

use std::ops::BitOrAssign;

macro_rules! repairs {
    ($($name:ident $label:literal $description:literal,)*) => {
        /// A kind of slip that the gateway puts right. Each has a stable label for audit records.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Repair {
            $(#[doc = $description] $name,)*
        }

        impl Repair {
            /// Every repair.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The label in audit records.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => $label,)*
                }
            }

            /// A sentence that says what was wrong.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$name => $description,)*
                }
            }
        }
    };
}

repairs! {
    EnumSpelling "enum_spelling" "A state or role was not spelt as its version spells it.",
    Wrapper "wrapper" "A result lacked the wrapper that its version has, or had one that it does not.",
    Tag "tag" "A `kind` was missing or misspelt, or a `kind` or `final` stood in a version that has none.",
    PartForm "part_form" "A file part had the other version's form.",
    MissingId "missing_id" "An id was missing, and its position or the field beside it supplied one.",
    Timestamp "timestamp" "A timestamp had no offset, and is taken as UTC, or had a space for its `T` or no colon in its offset.",
    RequestId "request_id" "A JSON-RPC id was null, or came back as another type or cut to 32 bits.",
    FirstChunk "first_chunk" "An artifact's first chunk had `append`, with nothing to append to.",
    StrayCopy "stray_copy" "A result held a second copy of a task or its fields, which is left out.",
    ForeignEvent "foreign_event" "A stream had an event that is not A2A's, which is left out.",
    UnframedEvent "unframed_event" "A stream held plain JSON, with no `data:` before it.",
    FinalSlash "final_slash" "The agent redirected to the same path with or without a final slash.",
}

/// A set of [`Repair`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Repairs(u16);

const _: () = assert!(Repair::ALL.len() <= u16::BITS as usize);

impl Repairs {
    /// Adds one.
    pub fn insert(&mut self, repair: Repair) {
        self.0 |= 1 << repair as u16;
    }

    /// Whether `repair` was made.
    pub fn contains(self, repair: Repair) -> bool {
        self.0 & (1 << repair as u16) != 0
    }

    /// Whether nothing was repaired.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The repairs, in the order of [`Repair::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Repair> {
        let candidates = if self.is_empty() { &[] } else { Repair::ALL };
        candidates.iter().copied().filter(move |repair| self.contains(*repair))
    }
}

impl BitOrAssign for Repairs {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
