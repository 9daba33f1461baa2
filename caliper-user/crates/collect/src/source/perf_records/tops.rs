//! Finds in a copy where its stack begins, which perf does not tell. A walk needs that only to know
//! that it is done, in entry code without unwind data.

/// Arguments and their pointers take at most a quarter of the stack's limit, and rarely this much.
const ARGUMENT_BYTES: u64 = 8 << 20;

/// What the copies of one thread's stack have shown so far.
#[derive(Clone, Copy, Default)]
pub enum Top {
    #[default]
    Unknown,
    /// What a cut copy shows may only look like the top, so each later copy is checked there.
    Likely(u64),
    Known(u64),
}

impl Top {
    /// `is_first` is true of a process's first thread.
    pub fn find(&mut self, is_first: bool, (sp, stack): (u64, &[u8]), is_cut: bool) -> Option<u64> {
        let is_top = if is_first { is_main_top } else { is_thread_top };
        let search = if is_first { main_stack } else { thread_pointer };
        let found = match *self {
            Self::Known(top) => return Some(top),
            Self::Likely(top)
                if is_cut && top >= sp && is_top(&(top, stack.get((top - sp) as usize..)?)) =>
            {
                Some(top)
            }
            _ => search(sp, stack),
        };
        if let Some(top) = found {
            *self = if is_cut {
                Self::Likely(top)
            } else {
                Self::Known(top)
            };
        }
        found
    }
}

/// The address of each pair of words that is aligned as a stack is, with the copy from there on.
fn places(sp: u64, stack: &[u8]) -> impl DoubleEndedIterator<Item = (u64, &[u8])> {
    let offsets = (sp.wrapping_neg() % 16) as usize..stack.len();
    (offsets.step_by(16)).map(move |offset| (sp.wrapping_add(offset as u64), &stack[offset..]))
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn main_stack(sp: u64, stack: &[u8]) -> Option<u64> {
    Some(places(sp, stack).rfind(is_main_top)?.0)
}

fn thread_pointer(sp: u64, stack: &[u8]) -> Option<u64> {
    Some(places(sp, stack).find(is_thread_top)?.0)
}

/// A program starts with the number of its arguments, then rising pointers to them, and then zero.
fn is_main_top(&(address, rest): &(u64, &[u8])) -> bool {
    let (mut words, mut last) = (words(rest), address);
    let count = words.next().unwrap_or(0);
    let mut rises = |pointer: u64| {
        pointer.wrapping_sub(address) < ARGUMENT_BYTES
            && std::mem::replace(&mut last, pointer) < pointer
    };
    count > 0
        && (0..count).all(|_| words.next().is_some_and(&mut rises))
        && words.next() == Some(0)
        && words.next().is_some_and(|first| first == 0 || rises(first))
}

/// On x86-64 a thread's own data lies above its stack, and begins with its own address. So does an
/// empty list, but that has it twice.
fn is_thread_top(&(address, rest): &(u64, &[u8])) -> bool {
    let mut words = words(rest);
    words.next() == Some(address) && words.next() != Some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SP: u64 = 0x7000;

    #[test]
    fn the_first_stack_starts_at_the_count_of_arguments() {
        let frames = [1, SP + 64, 5, 0];
        let start = [2, SP + 200, SP + 210, 0, SP + 220, 0];
        let stack = [&frames[..], &start].concat();
        assert_eq!(main_stack(SP, bytemuck::cast_slice(&stack)), Some(SP + 32));
        assert_eq!(
            main_stack(SP + 8, bytemuck::cast_slice(&stack[1..])),
            Some(SP + 32)
        );
        assert_eq!(main_stack(SP, bytemuck::cast_slice(&stack[..7])), None);
    }

    #[test]
    fn a_top_that_a_cut_copy_showed_is_given_up_once_it_is_gone() {
        let mut top = Top::default();
        let mut find = |stack: &[u64]| top.find(false, (SP, bytemuck::cast_slice(stack)), true);
        assert_eq!(find(&[0, 0, SP + 16, 0]), Some(SP + 16));
        assert_eq!(find(&[0]), None);
        assert_eq!(find(&[0, 0, 0, 0, SP + 32, 0]), Some(SP + 32));
    }

    #[test]
    fn an_empty_list_is_not_taken_for_the_threads_data() {
        let stack = [SP, SP, SP + 16, 0];
        assert_eq!(
            thread_pointer(SP, bytemuck::cast_slice(&stack)),
            Some(SP + 16)
        );
    }
}
