//===- RowGather.cpp - Tiles whose rows are looked up ---------------------===//

#include "RowGather.h"

#include "VTC/IndexMap/Access.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::getElementBytes;
using Values = RowGather::Values;

constexpr int64_t kPanelBytes = 128, kVectorBytes = 16;
constexpr int64_t kLanesPerRow = kPanelBytes / kVectorBytes;
constexpr int64_t kRowsPerCopy = kWarpSize / kLanesPerRow;

std::optional<RowGather> RowGather::get(Value tensor, MatrixView view) {
  vtensor::BoundMap map = vtensor::composeViews(tensor);
  Footprint reads = Footprint::ofValue(view.loops, tensor, view.coords);
  if (map.map.getPieces().size() != 1 || reads.isPiecewise() ||
      !reads.hasLookup() || reads.getAccesses().size() != 1 ||
      !llvm::all_of(map.sources, llvm::IsaPred<BlockArgument>))
    return std::nullopt;

  const BufferAccess &access = reads.getAccesses().front();
  unsigned columns = view.loops.getRank() - 1;
  Expr start = access.offset - Expr::dim(columns);
  int64_t bytes = getElementBytes(tensor.getType());
  int64_t rowBytes =
      view.loops.getExtents()[columns].asConstant().value_or(0) * bytes;
  // A row's place travels in 32 bits, and a bad index reads the buffer's start.
  auto type = cast<ShapedType>(access.buffer.getType());
  int64_t bufferBytes = type.hasStaticShape() ? vtensor::getSizeBytes(type) : 0;
  if (start.dependsOn(columns) ||
      getKnownDivisor(start) % (kVectorBytes / bytes) != 0 || rowBytes == 0 ||
      rowBytes % kPanelBytes != 0 || bufferBytes < rowBytes ||
      bufferBytes / kVectorBytes > UINT32_MAX)
    return std::nullopt;
  return RowGather(tensor, access.buffer, std::move(view));
}

int64_t RowGather::countWarps(int64_t rows, int64_t partners) {
  // The tensor cores spend `partners / 8` cycles on the rows of one copy, and a
  // warp gets 32 to issue it. The addresses of a warp's rows fill registers.
  constexpr int64_t kPartnersForOneWarp = 256, kMaxRows = 128, kMaxWarps = 4;
  int64_t warps =
      std::max(llvm::divideCeilSigned(kPartnersForOneWarp, partners),
               llvm::divideCeilSigned(rows, kMaxRows));
  return std::min<int64_t>(llvm::PowerOf2Ceil(warps), kMaxWarps);
}

/// Of each thread, for a tile of `rows`.
static int64_t countCopies(GPUEmitter &e, int64_t rows) {
  return rows * kLanesPerRow / e.getNumThreads();
}

/// The row that this thread has in the `copy`-th of `copies`.
static Expr getRow(GPUEmitter &e, const Expr &copy, int64_t copies) {
  return (e.getWarp() * copies + copy) * kRowsPerCopy +
         e.getLane().floorDiv(kLanesPerRow);
}

/// The vectors from the start of the buffer to `row`, as an i32.
Value RowGather::findRow(GPUEmitter &e, const Expr &batch,
                         const Expr &row) const {
  const Expr &rows = view.loops.getExtents()[1];
  Expr inside =
      e.isCertain({lessThan(row, rows)}) ? row : e.bindMin(row, rows - 1);
  std::optional<Address> address =
      e.tryGetAddress(tensor, substitute(view.coords, {batch, inside, 0}));
  if (!address)
    llvm_unreachable("a view of one buffer has an address");

  Type i32 = e.getBuilder().getI32Type(), i64 = e.getBuilder().getI64Type();
  Value end = e.create<LLVM::PtrToIntOp>(i64, address->pointer);
  Value begin = e.create<LLVM::PtrToIntOp>(i64, e.getBuffer(buffer));
  Value bytes = e.create<arith::SubIOp>(end, begin);
  Value vectors = e.create<arith::TruncIOp>(
      i32, e.create<arith::DivUIOp>(bytes, e.getConstant(i64, kVectorBytes)));
  if (!address->isValid)
    return vectors;
  return e.create<arith::SelectOp>(address->isValid, vectors,
                                   e.getConstant(i32, 0));
}

/// The i32 `value` of lane `source` among those that share this one's rows.
static Value shuffleInRow(GPUEmitter &e, Value value, int64_t source) {
  constexpr int64_t kSegments =
      (kWarpSize - kLanesPerRow) << 8 | (kWarpSize - 1);
  Type i32 = value.getType();
  return e.create<NVVM::ShflOp>(
      i32, e.getConstant(i32, -1), value, e.getConstant(i32, source),
      e.getConstant(i32, kSegments), NVVM::ShflKind::idx, UnitAttr());
}

Values RowGather::lookUp(GPUEmitter &e, const Expr &batch, const Expr &firstRow,
                         int64_t rows) const {
  int64_t copies = countCopies(e, rows);
  Expr place = e.getLane().mod(kLanesPerRow);
  // The lanes that share their rows divide the lookups.
  Values found;
  for (int64_t first = 0; first < copies; first += kLanesPerRow)
    found.push_back(findRow(
        e, batch,
        firstRow + getRow(e, place.mod(copies - first) + first, copies)));
  return found;
}

static LLVM::InlineAsmOp emitPTX(GPUEmitter &e, TypeRange result,
                                 ValueRange operands, const std::string &code,
                                 StringRef constraints) {
  return e.create<LLVM::InlineAsmOp>(
      result, operands, code, constraints, /*has_side_effects=*/result.empty(),
      /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), ArrayAttr());
}

Values RowGather::getSources(GPUEmitter &e, ValueRange found, int64_t rows,
                             const Expr &panel) const {
  Value base = e.getPointer(e.getBuffer(buffer), e.getBuilder().getI8Type(),
                            panel * kPanelBytes +
                                e.getLane().mod(kLanesPerRow) * kVectorBytes);
  Values sources;
  for (int64_t copy = 0; copy < countCopies(e, rows); ++copy) {
    Value row =
        shuffleInRow(e, found[copy / kLanesPerRow], copy % kLanesPerRow);
    sources.push_back(emitPTX(e, base.getType(), {row, base},
                              "mad.wide.u32 $0, $1, 16, $2;", "=l,r,l")
                          .getRes());
  }
  return sources;
}

void RowGather::start(GPUEmitter &e, const PanelTile &tile, const Expr &stage,
                      ValueRange sources, int64_t panels) {
  // The swizzle repeats after two copies. LLVM would hoist an address for each
  // copy of each stage out of the loops, so the distances are immediates here.
  int64_t knownStage = stage.getConstantTerm();
  SharedTile panel = tile.getStage(e, stage - knownStage).getPanel(e, 0);
  Expr column = e.getLane().mod(kLanesPerRow) * (panel.columns / kLanesPerRow);
  auto copies = int64_t(sources.size());
  Values targets;
  for (int64_t copy : {0, 1})
    targets.push_back(e.create<LLVM::PtrToIntOp>(
        e.getBuilder().getI32Type(),
        panel.getPointer(e, e.simplify(getRow(e, copy, copies)), column)));
  for (int64_t copy = 0; copy < copies; ++copy)
    emitPTX(e, {}, {targets[copy % 2], sources[copy]},
            llvm::formatv("cp.async.cg.shared.global [$0+{0}], [$1+{1}], 16;",
                          knownStage * tile.getSizeBytes() +
                              (copy - copy % 2) * kRowsPerCopy * kPanelBytes,
                          panels * kPanelBytes),
            "r,l,~{memory}");
}
