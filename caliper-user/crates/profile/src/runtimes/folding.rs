//! Folds a runtime's own machinery into the functions that it runs.

use caliper_model::{Frame, Language};

use super::machinery::{Part, part};
use crate::catalog::Module;

/// What decides whether a frame is folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A function in a runtime's language.
    Runtime,
    /// It always stays.
    Plain,
    /// An interpreter's collector, compiler or the like. It stays, and so does what it calls.
    Service,
    /// The rest of an interpreter.
    Machinery,
    /// It never stays.
    Glue,
    /// A virtual machine's code with no name, which is glue if it calls a runtime frame.
    Unnamed,
}

impl Role {
    /// An interpreter spends its time on behalf of the function that it runs, so its frames go
    /// unless they are known to do something else. A virtual machine compiles that work into the
    /// function, so its frames stay unless they are known to be glue.
    pub fn of(frame: &Frame, module: &Module) -> Self {
        let parts = |runtime| (frame.symbols.iter()).map(move |call| part(runtime, &call.function));
        let is_glue = |runtime| parts(runtime).next_back() == Some(Some(Part::Glue));
        match (module.language, module.runtime) {
            (Language::Java, _) if is_glue(Language::Java) => Self::Glue,
            (language, _) if language.is_runtime() => Self::Runtime,
            (_, Some(runtime @ (Language::Java | Language::JavaScript))) => match frame.named {
                false => Self::Unnamed,
                true if is_glue(runtime) => Self::Glue,
                true => Self::Plain,
            },
            (_, Some(runtime)) if parts(runtime).flatten().any(|part| part != Part::Glue) => {
                Self::Service
            }
            (_, Some(_)) => Self::Machinery,
            _ if !frame.named && module.name == "[jit]" => Self::Machinery,
            _ => Self::Plain,
        }
    }
}

/// Which frames of a stack stay, leaf first as `roles` is. All do if none is a runtime's.
pub fn fold(roles: &[Role]) -> Vec<bool> {
    let mut stays = vec![true; roles.len()];
    if !roles.contains(&Role::Runtime) {
        return stays;
    }
    let mut start = 0;
    for native in roles.split(|&role| role == Role::Runtime) {
        // Whatever leads from the last frame that stays to a runtime frame is glue.
        let may_be_glue = |role: &&Role| start > 0 && !matches!(role, Role::Plain | Role::Service);
        let glue = native.iter().take_while(may_be_glue).count();
        let service = native.iter().rposition(|&role| role == Role::Service);
        for (index, role) in native.iter().enumerate() {
            stays[start + index] = match role {
                _ if index < glue => false,
                Role::Machinery => service.is_some_and(|caller| index < caller),
                _ => *role != Role::Glue,
            };
        }
        start += native.len() + 1;
    }
    stays
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each frame, from the root. Those that go become dots.
    fn folded(stack: &str) -> String {
        let role = |letter| match letter {
            'R' => Role::Runtime,
            'p' => Role::Plain,
            's' => Role::Service,
            'm' => Role::Machinery,
            'g' => Role::Glue,
            _ => Role::Unnamed,
        };
        let stays = fold(&Vec::from_iter(stack.chars().rev().map(role)));
        let letters = stack.chars().zip(stays.into_iter().rev());
        String::from_iter(letters.map(|(letter, stays)| if stays { letter } else { '.' }))
    }

    #[test]
    fn machinery_goes_and_other_modules_stay() {
        assert_eq!(folded("pmmRRmRmm"), "p..RR.R..");
        assert_eq!(folded("RmpmpmRmpp"), "R.p.p.R.pp");
    }

    #[test]
    fn a_service_keeps_its_callees_up_to_the_glue_before_a_runtime_frame() {
        assert_eq!(folded("Rmsmmp"), "R.smmp");
        assert_eq!(folded("RmsmpmmRm"), "R.smp..R.");
        assert_eq!(folded("RsmsmR"), "Rsms.R");
    }

    #[test]
    fn a_virtual_machine_loses_only_its_glue() {
        assert_eq!(folded("pgpgRgRgpu"), "p.p.R.R.pu");
        assert_eq!(folded("upugRuRu"), "up..R.Ru");
    }

    #[test]
    fn a_stack_with_no_runtime_frame_is_whole() {
        assert_eq!(folded("pmgusm"), "pmgusm");
    }
}
