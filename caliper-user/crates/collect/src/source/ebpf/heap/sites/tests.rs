use proptest::prelude::*;

use super::*;
use crate::source::ebpf::heap::fuzzing::{Bytes, exercise};

const MALLOC: Signature = Signature(role::ALLOCATE, [Some(0), None, None]);

/// Each site's address, role, condition, first two operands, and how far its frame is.
fn planned(signature: Signature, code: &[u8]) -> Vec<(u64, u8, u8, [u8; 2], i16)> {
    let sites = plan(0, signature, &Body::decode(0, &mut Bytes(code))).unwrap();
    let describe = |Site { address, cookie }| {
        let operands = [cookie.operands[0], cookie.operands[1]];
        (
            address,
            cookie.role,
            cookie.condition,
            operands,
            cookie.frame_offset,
        )
    };
    sites.into_iter().map(describe).collect()
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    const RBX: u8 = 5;
    const RCX: u8 = 11;
    const RDX: u8 = 12;
    const NOT_EQUAL: u8 = 5;
    const STEPPED: u8 = condition::ALWAYS | Cookie::STEPPED;

    #[test]
    fn the_start_is_probed_at_the_first_branch_where_a_copy_still_has_the_argument() {
        // mov %rdi,%rcx; sub $24,%rsp; shr %rdi; je +0; ud2
        let code = b"\x48\x89\xf9\x48\x83\xec\x18\x48\xd1\xef\x74\x00\x0f\x0b";
        let entry = (
            10,
            role::ALLOCATE,
            condition::ALWAYS,
            [RCX, NO_REGISTER],
            24,
        );
        assert_eq!(planned(MALLOC, code), [entry]);
    }

    #[test]
    fn the_start_is_stepped_if_the_argument_is_gone_by_then_or_a_loop_begins_there() {
        let entry = (0, role::ALLOCATE, STEPPED, [ARGUMENTS[0], NO_REGISTER], 0);
        // shr %rdi; je +0; ud2
        assert_eq!(planned(MALLOC, b"\x48\xd1\xef\x74\x00\x0f\x0b"), [entry]);
        // xor %eax,%eax; inc %eax; jne -4; ud2
        assert_eq!(
            planned(MALLOC, b"\x31\xc0\xff\xc0\x75\xfc\x0f\x0b"),
            [entry]
        );
    }

    #[test]
    fn a_return_is_probed_at_the_last_branch_on_each_way_to_it() {
        // push %rbx; je fail; lea 16(%rdx),%rax; out: pop %rbx; ret; fail: xor %eax,%eax; jmp out
        let code = b"\x53\x74\x06\x48\x8d\x42\x10\x5b\xc3\x31\xc0\xeb\xfa";
        let sites = planned(MALLOC, code);
        let by_jump = (11, role::RETURN, condition::ALWAYS, [RESULT, 0], 8);
        assert_eq!(
            sites[..2],
            [by_jump, (1, role::RETURN, NOT_EQUAL, [RDX, 16], 8)]
        );
        assert_eq!(sites.len(), 3);
    }

    #[test]
    fn a_result_that_no_emulated_instruction_sees_is_stepped_for() {
        // push %rbx; call 0; pop %rbx; ret
        let sites = planned(MALLOC, b"\x53\xe8\xfa\xff\xff\xff\x5b\xc3");
        assert_eq!(sites[0], (6, role::RETURN, STEPPED, [RESULT, 0], 8));
        // The same with mov %rbx,%rax after the call, which keeps that register.
        let sites = planned(MALLOC, b"\x53\xe8\xfa\xff\xff\xff\x48\x89\xd8\x5b\xc3");
        assert_eq!(sites[0], (1, role::RETURN, condition::ALWAYS, [RBX, 0], 8));
    }

    #[test]
    fn an_address_that_is_stored_is_read_only_after_the_store() {
        let stored = Signature(role::ALLOCATE_INTO, [Some(2), None, Some(0)]);
        // nop; nop; mov %rax,(%rbx); xor %eax,%eax; ret
        let sites = planned(stored, b"\x90\x90\x48\x89\x03\x31\xc0\xc3");
        assert_eq!(
            sites[0],
            (5, role::RETURN_STORED, STEPPED, [NO_REGISTER, 0], 0)
        );
    }
}

#[cfg(target_arch = "aarch64")]
#[test]
fn the_start_is_probed_at_the_first_emulated_instruction_and_a_return_where_it_is() {
    // stp x29,x30,[sp,#-32]!; mov x29,sp; cbz x0,+4; ret
    let code = [0xa9be_7bfd_u32, 0x9100_03fd, 0xb400_0020, 0xd65f_03c0];
    let exit = (12, role::RETURN, condition::ALWAYS, [RESULT, 0], 0);
    let entry = (8, role::ALLOCATE, condition::ALWAYS, [0, NO_REGISTER], 32);
    assert_eq!(planned(MALLOC, bytemuck::cast_slice(&code)), [exit, entry]);
}

proptest! {
    #![proptest_config(caliper_base::testing::seeded())]

    #[test]
    fn any_code_gets_probes_only_at_the_starts_of_its_instructions(code in prop::collection::vec(any::<u8>(), 0..200)) {
        exercise(&code);
    }
}
