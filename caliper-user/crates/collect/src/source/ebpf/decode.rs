//! The records of the eBPF programs, as events.

use bytemuck::{pod_collect_to_vec, try_pod_read_unaligned};
use caliper_base::text;
use caliper_common::detail::{FaultAddress, OffCpu, memory};
use caliper_common::heap::Request;
use caliper_common::probe::FirstHit;
use caliper_common::record::{self, CgroupMade, Header, Lifecycle, flag, kind};
use caliper_common::runtime;
use caliper_common::wait::Wait;
use caliper_model::{StackStatus, ThreadState};
use caliper_plan::{Plan, SamplerKind};
use caliper_sys::host::page_size;
use caliper_sys::process::shell_status;
use caliper_unwind::copied::StackCopy;

use super::ahead::Ahead;
use super::runtime_parts::{RuntimeParts, pieces};
use crate::event::{
    Arguments, Event, Exec, HeapEvent, Kind, NewFunction, Past, ProcessEvent, RuntimeStack, Sample,
    Task, ThreadEvent, Usage, UserStack, Waking, sampled_weight, until_zero,
};
use crate::source::split::split;

pub struct Decoder {
    /// By sampler.
    kinds: Vec<SamplerKind>,
    counters: usize,
    copies: Ahead<StackCopy>,
    runtime_parts: Ahead<RuntimeParts>,
}

impl Decoder {
    pub fn new(plan: &Plan) -> Self {
        Self {
            kinds: plan.samplers().map(|sampler| sampler.kind).collect(),
            counters: plan.counters.len(),
            copies: Ahead::new(plan),
            runtime_parts: Ahead::new(plan),
        }
    }

    /// What comes ahead of a sample gives nothing, and is kept for it.
    pub fn decode(&mut self, record: &[u8]) -> Option<Event> {
        let (header, body) = split::<Header>(record)?;
        let kind = match header.kind {
            kind::STACK_PAGE => {
                let (address, bytes) = split(body)?;
                self.copies.of(&header).add(address, bytes);
                return None;
            }
            kind::RUNTIME_FRAMES => {
                self.runtime_parts.of(&header).add(body);
                return None;
            }
            kind::NEW_FUNCTION => {
                let (runtime::NewFunction { image, frame, .. }, rest) = split(record)?;
                let pieces = pieces(rest);
                Kind::NewFunctions(vec![NewFunction {
                    image,
                    frame,
                    pieces,
                }])
            }
            kind::BLOCK => Kind::Heap(HeapEvent::Changed(split(record)?.0)),
            kind::SAMPLE => self.thread_event(record)?,
            kind::CGROUP_MADE => {
                let (
                    CgroupMade {
                        id, parent, name, ..
                    },
                    _,
                ) = split(record)?;
                let name = text::from_bytes(until_zero(&name));
                Kind::CgroupMade { id, parent, name }
            }
            _ => Kind::Process(process_event(record)?),
        };
        let time_ns = header.time_ns;
        Some(Event { time_ns, kind })
    }

    fn thread_event(&mut self, record: &[u8]) -> Option<Kind> {
        let (head, words) = split::<record::Sample>(record)?;
        let has = |flag: u16| head.flags & flag != 0;
        let (kernel, rest) = words.split_at_checked(8 * usize::from(head.kernel_frames))?;
        let (user, detail) =
            rest.split_at(rest.len().checked_sub(8 * usize::from(head.detail_words))?);
        let task = Task {
            key: head.image,
            tid: head.tid,
            main_stack: head.main_stack,
            name: head.thread_name,
            cgroup: head.cgroup,
            is_outside: false,
            in_exec: has(flag::IN_EXEC),
            is_kernel_thread: has(flag::KERNEL_THREAD),
            is_new_child: has(flag::NEW_CHILD),
        };
        if has(flag::WAKING) {
            let stack = self.user_stack(&head, user)?;
            return Some(Kind::Waking(Box::new(Waking {
                cpu: head.header.cpu,
                thread: split(detail)?.0,
                kernel_frames: pod_collect_to_vec(kernel),
                user: (head.image.pid != 0).then_some((task, stack)),
            })));
        }
        let event = if has(flag::FIRST_HIT) {
            let (hit, _) = split::<FirstHit>(record)?;
            ThreadEvent::FirstHit(
                Box::new(hit.key),
                (hit.key.caller != 0).then_some(hit.caller_frame),
            )
        } else if has(flag::COUNTS) {
            let mut counts = pod_collect_to_vec(detail);
            counts.truncate(self.counters);
            ThreadEvent::Counts(counts)
        } else if has(flag::SLOW_CALL) {
            ThreadEvent::SlowCall(split(detail)?.0, Box::new(self.user_stack(&head, user)?))
        } else if has(flag::BEGUN) {
            ThreadEvent::WaitBegan(Box::new(self.user_stack(&head, user)?))
        } else {
            let state = match (has(flag::BLOCKED), has(flag::RUNNABLE)) {
                (true, _) => ThreadState::Blocked,
                (_, true) => ThreadState::Runnable,
                _ => ThreadState::Running,
            };
            // The size of a detail tells its type, but for those of one word.
            let is_wall_clock =
                *self.kinds.get(usize::from(head.sampler))? == SamplerKind::WallClock;
            let word = try_pod_read_unaligned::<u64>(detail).ok();
            let off_cpu = word
                .filter(|_| is_wall_clock)
                .map(bytemuck::cast::<_, OffCpu>);
            let wait = try_pod_read_unaligned::<Wait>(detail).ok();
            let last_cpu = (wait.map(|wait| wait.cpu)).or(off_cpu.map(|detail| detail.cpu as u32));
            let mut sample = Box::new(Sample {
                sampler: head.sampler,
                weight: head.weight,
                cpu: last_cpu.unwrap_or(head.header.cpu),
                state,
                kernel_frames: pod_collect_to_vec(kernel),
                user_stack: match wait.filter(|_| has(flag::CONTINUED)) {
                    Some(detail) => UserStack::Earlier {
                        time_ns: detail.begun_ns,
                    },
                    None => self.user_stack(&head, user)?,
                },
                wait: wait.map(Box::new),
                fault: try_pod_read_unaligned(detail).ok().map(Box::new),
                precise_address: word.filter(|_| !is_wall_clock),
            });
            match try_pod_read_unaligned::<Request>(detail) {
                Ok(request) => {
                    let kind = if request.is_mapping == 0 {
                        memory::HEAP
                    } else {
                        memory::ANONYMOUS
                    };
                    sample.fault = Some(Box::new(FaultAddress::in_memory(kind)));
                    sample.weight = sampled_weight(head.weight, request.period);
                    ThreadEvent::Allocation(sample, request.return_address)
                }
                Err(_) => ThreadEvent::Sample(sample),
            }
        };
        Some(Kind::Thread(task, event))
    }

    fn user_stack(&mut self, head: &record::Sample, bytes: &[u8]) -> Option<UserStack> {
        let native_bytes = bytes
            .len()
            .checked_sub(8 * usize::from(head.runtime_words))?;
        let (bytes, last_part) = bytes.split_at(native_bytes);
        let runtime = self.runtime_stack(head, last_part);
        if head.flags & flag::COPIED != 0 {
            let (frames, context) = bytes.split_at_checked(8 * usize::from(head.user_frames))?;
            return Some(UserStack::Copied {
                walked: (pod_collect_to_vec(frames), head.generation),
                context: Box::new(split(context)?.0),
                copy: self.copies.take(&head.header),
                is_cut: head.flags & flag::COPY_CUT != 0,
                runtime,
            });
        }
        let status = StackStatus::ALL.get(usize::from(head.status));
        let status = status.copied().unwrap_or(StackStatus::BadUnwindInfo);
        let used_tables = head.flags & flag::UNCHECKED == 0 && status != StackStatus::NotWalked;
        Some(UserStack::Walked {
            frames: pod_collect_to_vec(bytes),
            status,
            generation: used_tables.then_some(head.generation),
            runtime,
        })
    }

    fn runtime_stack(
        &mut self,
        head: &record::Sample,
        last_part: &[u8],
    ) -> Option<Box<RuntimeStack>> {
        let mut parts = if head.flags & flag::RUNTIME_AHEAD != 0 {
            self.runtime_parts.take(&head.header)
        } else {
            last_part.first().map(|_| RuntimeParts::default())?
        };
        parts.add(last_part);
        Some(Box::new(parts.finish()))
    }
}

fn process_event(record: &[u8]) -> Option<ProcessEvent> {
    let (process, text) = split::<Lifecycle>(record)?;
    let (key, parent, cpu_ns) = (process.image, process.parent, process.cpu_ns);
    let task = Task {
        key,
        main_stack: process.main_stack,
        name: process.name,
        cgroup: process.cgroup,
        is_outside: process.cgroup_matches == 0,
        ..Task::default()
    };
    let max_rss = Some(process.max_rss_pages * page_size());
    let usage = Some(Usage { cpu_ns, max_rss });
    Some(match process.header.kind {
        kind::FORK => ProcessEvent::Fork {
            child: task,
            parent,
        },
        kind::EXEC => {
            let (path, bytes) = text.split_at(text.len().min(process.path_bytes as usize));
            let exec = Exec {
                ppid: parent.pid,
                path: until_zero(path).to_vec(),
                arguments: Arguments {
                    bytes: bytes.to_vec(),
                    is_cut: bytes.len() < process.args_bytes as usize,
                },
                usage,
                has_new_leader: process.has_new_leader != 0,
            };
            ProcessEvent::Exec(task, Box::new(exec))
        }
        kind::EXIT => ProcessEvent::Exit(task, Some(shell_status(process.wait_status)), usage),
        kind::FREED => ProcessEvent::Freed { key, cpu_ns },
        _ => {
            let mappings = Vec::new();
            ProcessEvent::Moved(task, Box::new(Past { parent, mappings }))
        }
    })
}
