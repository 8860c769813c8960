//! Instructions that only cut and join bytes, as when two `f32` travel in one integer.

use crate::llvm::{Layout, Opcode, Type, Value};

/// One byte of a result.
#[derive(Clone, Copy)]
pub enum Piece {
    Zero,
    /// A constant, or copies of a sign.
    Other,
    /// An operand's index, and a byte of that.
    From(usize, u64),
    /// This byte of whichever operand is not zero there.
    Either(u64),
}

/// For each byte of a constant, whether it is known to be zero.
pub fn zero_bytes(constant: Value, size: u64) -> Vec<bool> {
    let bytes = constant.integer_bytes();
    (0..size as usize).map(|index| constant.is_null() || bytes.get(index) == Some(&0)).collect()
}

/// The offset and size of the part of `whole` that `indices` lead to.
fn part(whole: Type, indices: &[u64], layout: Layout) -> (u64, u64) {
    let step = |(offset, ty): (u64, Type), &index: &u64| match ty.sequence() {
        Some((element, _)) => (offset + index * layout.size(element), element),
        None => (offset + layout.field_offset(ty, index as usize), ty.fields()[index as usize]),
    };
    let (offset, ty) = indices.iter().fold((0, whole), step);
    (offset, layout.stored_size(ty))
}

/// Where each byte of an instruction's result comes from, unless it computes.
pub fn of(value: Value, layout: Layout) -> Option<Vec<Piece>> {
    use Opcode::*;
    let (opcode, size) =
        (value.opcode().filter(|_| value.is_instruction())?, layout.stored_size(value.ty()));
    let each = |piece: &dyn Fn(u64) -> Piece| Some((0..size).map(piece).collect());
    let constant =
        |index: usize| value.operand(index).integer_bytes().first().map(|&low| u64::from(low));
    let shift = |index| constant(index).filter(|bits| bits % 8 == 0).map(|bits| bits / 8);
    let first_size = || layout.stored_size(value.operand(0).ty());
    let is_whole = |ty: Type| ty.scalar().integer_bits().is_none_or(|bits| bits % 8 == 0);
    let is_scalar = value.ty().integer_bits().is_some() && is_whole(value.ty());
    let (from, fill) = (
        |byte| Piece::From(0, byte),
        if matches!(opcode, LLVMSExt | LLVMAShr) { Piece::Other } else { Piece::Zero },
    );
    let indices = |position| {
        if matches!(opcode, LLVMExtractValue | LLVMInsertValue) {
            Some(value.indices())
        } else {
            Some(vec![constant(position)?])
        }
    };
    match opcode {
        LLVMBitCast | LLVMPtrToInt | LLVMIntToPtr | LLVMFreeze
            if is_whole(value.operand(0).ty()) =>
        {
            each(&from)
        }
        LLVMTrunc if is_scalar => each(&from),
        LLVMZExt | LLVMSExt if is_scalar => {
            each(&|byte| if byte < first_size() { from(byte) } else { fill })
        }
        LLVMShl if is_scalar => {
            shift(1).and_then(|by| each(&|byte| byte.checked_sub(by).map_or(fill, from)))
        }
        LLVMLShr | LLVMAShr if is_scalar => shift(1)
            .and_then(|by| each(&|byte| if byte + by < size { from(byte + by) } else { fill })),
        LLVMAnd | LLVMOr if is_scalar && value.operand(1).is_constant() => {
            let (mask, kept) =
                (value.operand(1).integer_bytes(), if opcode == LLVMAnd { 0xFF } else { 0 });
            // Bits may be set where the other operand has none.
            let is_cut =
                |&byte: &u8| byte == 0 || byte == 0xFF || (opcode == LLVMOr && value.is_disjoint());
            let piece = |byte: u64| match mask[byte as usize] {
                same if same == kept => from(byte),
                0 => Piece::Zero,
                _ => Piece::Other,
            };
            (!mask.is_empty() && mask.iter().all(is_cut)).then(|| each(&piece))?
        }
        LLVMOr if is_scalar && value.is_disjoint() => each(&Piece::Either),
        LLVMExtractValue | LLVMExtractElement if is_whole(value.ty()) => {
            let (start, _) = part(value.operand(0).ty(), &indices(1)?, layout);
            each(&|byte| from(start + byte))
        }
        LLVMInsertValue | LLVMInsertElement if is_whole(value.ty()) => {
            let (start, length) = part(value.ty(), &indices(2)?, layout);
            each(&|byte| {
                if (start..start + length).contains(&byte) {
                    Piece::From(1, byte - start)
                } else {
                    from(byte)
                }
            })
        }
        LLVMShuffleVector if is_whole(value.ty()) => {
            let (mask, lane) = (value.mask(), layout.size(value.ty().scalar()));
            each(&|byte| match u64::try_from(mask[(byte / lane) as usize])
                .map(|source| source * lane + byte % lane)
            {
                Ok(source) => Piece::From((source / first_size()) as usize, source % first_size()),
                Err(_) => Piece::Other,
            })
        }
        LLVMCall if is_scalar && value.callee()?.name().starts_with("llvm.fshl.") => shift(2)
            .and_then(|by| {
                each(&|byte| byte.checked_sub(by).map_or(Piece::From(1, size - by + byte), from))
            }),
        _ => None,
    }
}
