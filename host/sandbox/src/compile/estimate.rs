//! How much memory compiling would take, for where there is no child process to limit.
//!
//! The costs are about twice what modules of one shape each were measured to take.

use wasmparser::{BinaryReaderError, FunctionBody, Operator, Parser, Payload};

/// What is kept of each function, and of each byte of code, until the whole module is done.
const KEPT_PER_FUNCTION: u64 = 12 << 10;
const KEPT_PER_BYTE: u64 = 32;
/// What the function that is being compiled takes: for each byte, each block, and each variable in each block.
const PER_BYTE: u64 = 1 << 10;
const PER_BLOCK: u64 = 16 << 10;
const PER_VARIABLE_AND_BLOCK: u64 = 100;

fn while_compiling(body: &FunctionBody<'_>, widest_type: u64) -> Result<u64, BinaryReaderError> {
    let (mut variables, mut blocks) = (widest_type, 1);
    for group in body.get_locals_reader()? {
        variables += u64::from(group?.0);
    }
    for operator in body.get_operators_reader()? {
        use Operator::{Block, BrIf, If, Loop};
        blocks += u64::from(matches!(operator?, Block { .. } | Loop { .. } | If { .. } | BrIf { .. }));
    }
    let per_block = variables.saturating_mul(PER_VARIABLE_AND_BLOCK).saturating_add(PER_BLOCK);
    Ok(blocks.saturating_mul(per_block).saturating_add(body.range().len() as u64 * PER_BYTE))
}

/// In bytes. Whatever can't be read counts for nothing, since the compiler will refuse it.
pub(super) fn memory(wasm: &[u8]) -> u64 {
    let (mut kept, mut largest, mut widest_type) = (0, 0, 0);
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::TypeSection(types) => {
                let widths = types.into_iter_err_on_gc_types().map_while(Result::ok);
                widest_type =
                    widths.map(|it| (it.params().len() + it.results().len()) as u64).max().unwrap_or(0);
            }
            Payload::CodeSectionEntry(body) => {
                kept += KEPT_PER_FUNCTION + body.range().len() as u64 * KEPT_PER_BYTE;
                largest = largest.max(while_compiling(&body, widest_type).unwrap_or_default());
            }
            _ => {}
        }
    }
    largest.saturating_add(kept)
}
