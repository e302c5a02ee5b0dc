//===- Entry.cpp - The entry that runs chains -----------------------------===//
//
// Every block does:
//
//   for each step of the table:
//     prefetch its share of the next phase's weights
//     wait for the block and, if the step starts a phase, for the grid
//     have each team call the step's function for every so many tiles
//
//===----------------------------------------------------------------------===//

#include "Entry.h"

#include "ChainBuilder.h"
#include "VTC/Runtime/ChainTable.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using namespace vtc::runtime::chain;
using arith::CmpIPredicate;

namespace {
class EntryEmitter {
public:
  explicit EntryEmitter(gpu::GPUFuncOp entry)
      : b(entry.getLoc(), &entry.front(), entry.front().end()),
        table(entry.getArgument(0)), thread(b.getX<gpu::ThreadIdOp>()),
        block(b.getX<gpu::BlockIdOp>()), blocks(b.getX<gpu::GridDimOp>()) {}

  void emit(ArrayRef<StepCode> codes);

private:
  void prefetch(Value end, Value count);
  void waitForGrid();
  Value locate(const Residence &residence, Value tile);
  void runTiles(const StepCode &code, Value record, Value tiles,
                Value firstBlock);

  Value add(Value lhs, Value rhs) { return b.make<arith::AddIOp>(lhs, rhs); }
  Value subtract(Value lhs, Value rhs) {
    return b.make<arith::SubIOp>(lhs, rhs);
  }
  Value scale(Value value, int64_t factor) {
    return b.make<arith::MulIOp>(value, b.getNumber(factor));
  }
  Value compare(CmpIPredicate predicate, Value lhs, int64_t rhs) {
    return b.make<arith::CmpIOp>(predicate, lhs, b.getNumber(rhs));
  }
  void ifThen(Value condition, llvm::function_ref<void()> body) {
    auto op = b.make<scf::IfOp>(condition, /*withElseRegion=*/false);
    OpBuilder::InsertionGuard restore(b);
    b.setInsertionPointToStart(op.thenBlock());
    body();
  }
  void forEach(Value begin, Value end, Value stride,
               llvm::function_ref<void(Value)> body) {
    auto op = b.make<scf::ForOp>(begin, end, stride);
    OpBuilder::InsertionGuard restore(b);
    b.setInsertionPointToStart(op.getBody());
    body(op.getInductionVar());
  }

  ChainBuilder b;
  Value table, thread, block, blocks;
};
} // namespace

/// `count` records of prefetches lie before `end`.
void EntryEmitter::prefetch(Value end, Value count) {
  forEach(scale(count, -1), b.getNumber(0), b.getNumber(1), [&](Value index) {
    Value record = b.advance(end, scale(index, sizeof(Prefetch)));
    Value weight = b.loadField(record, offsetof(Prefetch, address),
                               b.getGlobalPointerType());
    Value lines = b.loadField(record, offsetof(Prefetch, lines));
    // A warp takes neighbouring lines, and the next ones go to another block.
    Value warpSize = b.getNumber(kWarpSize);
    Value warp = b.make<arith::DivUIOp>(thread, warpSize);
    Value lane = b.make<arith::RemUIOp>(thread, warpSize);
    Value place = add(b.make<arith::MulIOp>(warp, blocks), block);
    forEach(add(scale(place, kWarpSize), lane), lines,
            scale(blocks, kChainThreads), [&](Value line) {
              // LLVM selects its intrinsic only for sm_90.
              b.make<LLVM::InlineAsmOp>(
                  TypeRange(), b.advance(weight, scale(line, kLineBytes)),
                  "prefetch.global.L2 [$0];", "l", /*has_side_effects=*/true,
                  /*is_align_stack=*/false, LLVM::TailCallKind::None,
                  LLVM::AsmDialectAttr(), ArrayAttr());
            });
  });
}

/// The arrivals of all blocks add up to 2^31, as in CUDA's cooperative groups,
/// so the counter needs no reset. Fences are cumulative: between two barriers,
/// those of one thread release and acquire for its whole block.
void EntryEmitter::waitForGrid() {
  constexpr StringLiteral kScope = "device";
  ifThen(compare(CmpIPredicate::eq, thread, 0), [&] {
    Value counter =
        b.advance(table, b.getNumber(offsetof(TableHeader, arrivals)));
    Value rest = subtract(b.getNumber(INT32_MIN + 1), blocks);
    Value share = b.make<arith::SelectOp>(compare(CmpIPredicate::eq, block, 0),
                                          rest, b.getNumber(1));
    b.make<LLVM::FenceOp>(LLVM::AtomicOrdering::acq_rel, kScope);
    Value before =
        b.make<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::add, counter, share,
                                  LLVM::AtomicOrdering::monotonic, kScope);

    auto spin = b.make<scf::WhileOp>(TypeRange(), ValueRange());
    b.createBlock(&spin.getBefore());
    auto now = b.make<LLVM::LoadOp>(b.getI32Type(), counter, /*alignment=*/4);
    now.setOrdering(LLVM::AtomicOrdering::monotonic);
    now.setSyncscope(kScope);
    Value changes = b.make<arith::XOrIOp>(before, now);
    b.make<scf::ConditionOp>(compare(CmpIPredicate::sge, changes, 0),
                             ValueRange());
    b.createBlock(&spin.getAfter());
    b.make<scf::YieldOp>();
    b.setInsertionPointAfter(spin);
    b.make<LLVM::FenceOp>(LLVM::AtomicOrdering::acq_rel, kScope);
  });
  b.make<gpu::BarrierOp>();
}

Value EntryEmitter::locate(const Residence &residence, Value tile) {
  auto module = table.getParentRegion()->getParentOfType<gpu::GPUModuleOp>();
  Value shared = b.make<LLVM::AddressOfOp>(
      llvm::getSingleElement(module.getOps<LLVM::GlobalOp>()));
  Value round = b.make<arith::DivUIOp>(tile, blocks);
  return b.advance(shared, add(scale(round, residence.tileBytes),
                               b.getNumber(residence.offsetBytes)));
}

/// Tiles go to the first teams of all blocks before they go to the second ones.
void EntryEmitter::runTiles(const StepCode &code, Value record, Value tiles,
                            Value firstBlock) {
  if (code.residence)
    firstBlock = b.getNumber(code.residence->firstBlock);
  Value distance = subtract(block, firstBlock);
  Value place =
      b.make<arith::SelectOp>(compare(CmpIPredicate::slt, distance, 0),
                              add(distance, blocks), distance);
  const Teams &teams = code.tiles.teams;
  Value team = b.make<arith::DivUIOp>(thread, b.getNumber(teams.threads));
  ifThen(compare(CmpIPredicate::ult, team, teams.count), [&] {
    forEach(add(b.make<arith::MulIOp>(team, blocks), place), tiles,
            scale(blocks, teams.count), [&](Value tile) {
              SmallVector<Value> arguments = {record, tile};
              if (code.residence)
                arguments.push_back(locate(*code.residence, tile));
              b.make<LLVM::CallOp>(code.tiles.function, arguments);
            });
  });
}

void EntryEmitter::emit(ArrayRef<StepCode> codes) {
  Value steps = b.loadField(table, offsetof(TableHeader, numSteps));
  Value first = b.advance(table, b.getNumber(sizeof(TableHeader)));
  auto loop = b.make<scf::ForOp>(b.getNumber(0), steps, b.getNumber(1), first);
  b.make<gpu::ReturnOp>();
  b.setInsertionPointToStart(loop.getBody());

  // All of the header is on its way before anything waits.
  Value record = loop.getRegionIterArg(0);
  Value function = b.loadField(record, offsetof(StepHeader, function));
  Value tiles = b.loadField(record, offsetof(StepHeader, tiles));
  Value firstBlock = b.loadField(record, offsetof(StepHeader, firstBlock));
  Value waits = b.loadField(record, offsetof(StepHeader, waits));
  Value next =
      b.advance(record, b.loadField(record, offsetof(StepHeader, bytes)));
  prefetch(next, b.loadField(record, offsetof(StepHeader, numPrefetches)));

  // The last step may have divided the block into other teams.
  b.make<gpu::BarrierOp>();
  ifThen(compare(CmpIPredicate::ne, waits, 0), [&] { waitForGrid(); });

  auto choice = b.make<scf::IndexSwitchOp>(
      TypeRange(),
      b.make<arith::IndexCastUIOp>(b.getIndexType(), function).getResult(),
      llvm::to_vector(llvm::seq<int64_t>(codes.size())), codes.size());
  b.make<scf::YieldOp>(next);
  for (auto [region, code] : llvm::zip_equal(choice.getCaseRegions(), codes)) {
    b.createBlock(&region);
    runTiles(code, record, tiles, firstBlock);
    b.make<scf::YieldOp>();
  }
  b.createBlock(&choice.getDefaultRegion());
  b.make<scf::YieldOp>();
}

gpu::GPUFuncOp codegen::createChainEntry(ArrayRef<StepCode> codes,
                                         SymbolTable &symbols) {
  ChainBuilder b(symbols.getOp()->getLoc(), symbols.getOp()->getContext());
  auto entry = b.make<gpu::GPUFuncOp>(
      "vtc_chain", b.getFunctionType(b.getGlobalPointerType(), {}));
  entry->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  entry->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                 b.getI32IntegerAttr(1));
  entry.setKnownBlockSizeAttr(b.getDenseI32ArrayAttr({kChainThreads, 1, 1}));
  symbols.insert(entry);
  EntryEmitter(entry).emit(codes);
  return entry;
}
