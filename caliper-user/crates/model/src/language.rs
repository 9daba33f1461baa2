//! What a frame's code is written in.

use crate::named_values;

named_values!(Language: Native = "native", Kernel = "kernel", Python = "python", Java = "java",
    JavaScript = "javascript", Ruby = "ruby", Php = "php");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Language {
    /// Machine code in user space, whatever it was compiled from.
    Native,
    Kernel,
    Python,
    Java,
    JavaScript,
    Ruby,
    Php,
}

impl Language {
    /// Of machine code.
    pub const fn of_code(in_kernel: bool) -> Self {
        if in_kernel {
            Self::Kernel
        } else {
            Self::Native
        }
    }

    /// As a sentence spells it.
    pub const fn title(self) -> &'static str {
        match self {
            Self::Native | Self::Kernel => self.name(),
            Self::Python => "Python",
            Self::Java => "Java",
            Self::JavaScript => "JavaScript",
            Self::Ruby => "Ruby",
            Self::Php => "PHP",
        }
    }

    pub const fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel)
    }

    /// Whether its frames come from a runtime's own records, and so have no machine code.
    pub const fn is_runtime(self) -> bool {
        !matches!(self, Self::Native | Self::Kernel)
    }
}
