//===- ShareLaunches.cpp - Independent kernels in one launch --------------===//
//
// The entry takes the buffers of all its kernels, and the grid has the blocks
// of all, in order:
//
//   if (block < 3)       the first kernel's code
//   else if (block < 8)  the second's, as its block `block - 3`
//
// So it is an ordinary launch. Unlike a chain it reads no table, and its blocks
// need not be resident together.
//
//===----------------------------------------------------------------------===//

#include "ChainBuilder.h"
#include "Phases.h"
#include "Teams.h"
#include "VTC/CodeGen/GPU/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace vtc {
#define GEN_PASS_DEF_SHARELAUNCHES
#include "VTC/CodeGen/GPU/Passes.h.inc"
} // namespace vtc

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using namespace vtc::vtensor;

/// A block finds its kernel by so many comparisons at most.
static constexpr size_t kMaxKernels = 16;
/// Half of the parameters that an entry may have.
static constexpr int64_t kMaxBuffers = 256;
static constexpr int64_t kMaxRegisters = 255;

namespace {
/// What the runtime provides for some kernels.
struct Needs {
  /// Nothing unless the kernel has one stage, whose sizes are constant.
  static std::optional<Needs> of(KernelOp kernel);

  Needs operator+(const Needs &next) const {
    return {buffers + next.buffers,
            blocks + next.blocks,
            scratchBytes + next.scratchBytes,
            counters + next.counters,
            std::max(threads, next.threads),
            std::max(sharedBytes, next.sharedBytes)};
  }

  int64_t buffers = 0, blocks = 0, scratchBytes = 0, counters = 0;
  int64_t threads = 0, sharedBytes = 0;
};

struct Member {
  KernelOp kernel;
  gpu::GPUFuncOp entry;
  Needs needs;
};

class Sharer {
public:
  explicit Sharer(gpu::GPUModuleOp module)
      : symbols(module),
        target(GPUTarget::get(GPUTarget::isHopper(module), 0)) {}

  void shareLaunches(func::FuncOp function);
  /// Erases the entries that no kernel of `module` has any more.
  void eraseReplacedEntries(ModuleOp module);

private:
  std::optional<Member> getMember(KernelOp kernel);
  bool canShare(ArrayRef<Member> members) const;
  gpu::GPUFuncOp createEntry(ArrayRef<Member> members);
  void share(ArrayRef<Member> members);

  SymbolTable symbols;
  GPUTarget target;
  /// Of the function at hand.
  DenseSet<Value> disjointWrites;
  /// By the array of its members' entries.
  DenseMap<Attribute, gpu::GPUFuncOp> entries;
  SetVector<Operation *> replaced;
};
} // namespace

static StageAttr getStage(KernelOp kernel) {
  return cast<StageAttr>(kernel.getStagesAttr()[0]);
}

std::optional<Needs> Needs::of(KernelOp kernel) {
  if (!kernel.getStages() || kernel.getStagesAttr().size() != 1)
    return std::nullopt;
  StageAttr stage = getStage(kernel);
  std::optional<int64_t> blocks = stage.getGridSizes().front().asConstant(),
                         scratch = kernel.getScratchBytes().asConstant(),
                         counters = kernel.getCounters().asConstant();
  if (!blocks || !scratch || !counters)
    return std::nullopt;
  return Needs{kernel.getNumOperands(),
               *blocks,
               int64_t(llvm::alignTo(*scratch, kBufferAlignment)),
               *counters,
               stage.getBlock()[0],
               int64_t(stage.getSharedBytes())};
}

static Needs addNeeds(ArrayRef<Member> members) {
  Needs all;
  for (const Member &member : members)
    all = all + member.needs;
  return all;
}

std::optional<Member> Sharer::getMember(KernelOp kernel) {
  std::optional<Needs> needs = Needs::of(kernel);
  if (!needs || Chain::holds(kernel))
    return std::nullopt;
  auto entry = symbols.lookup<gpu::GPUFuncOp>(getStage(kernel).getEntry());
  if (!entry || hasOwnBarriers(entry) ||
      !getStage(kernel).getTensorMaps().empty())
    return std::nullopt;
  return Member{kernel, entry, *needs};
}

/// All blocks must fit in one wave even with all registers, so that no kernel
/// waits or spills for the sake of another.
bool Sharer::canShare(ArrayRef<Member> members) const {
  Needs all = addNeeds(members);
  if (members.size() > kMaxKernels || all.buffers > kMaxBuffers ||
      all.threads > kChainThreads ||
      all.blocks > target.multiprocessors *
                       target.getResidentBlocks(all.threads, kMaxRegisters,
                                                all.sharedBytes))
    return false;
  Chain together;
  for (const Member &member : members)
    together.steps.push_back({member.kernel});
  assignPhases(together, disjointWrites);
  return together.getNumPhases() == 1;
}

/// Copies the code of `member`, which follows kernels that need `before`, to
/// the start of `body`. `rest` are the parameters after the buffers.
static void copyCode(Member member, const Needs &before, ValueRange buffers,
                     ValueRange rest, Value tile, Block &body) {
  ChainBuilder b(member.entry.getLoc(), &body, body.begin());
  auto advance = [&](Value pointer, int64_t bytes) {
    return b.advance(pointer, b.make<arith::ConstantIntOp>(bytes, 64));
  };
  SmallVector<Value> arguments(
      buffers.slice(before.buffers, member.needs.buffers));
  Value counters = advance(rest[1], before.counters * int64_t{sizeof(int32_t)});
  // The other members use the state too.
  Value state = advance(rest[1], 0);
  arguments.append({advance(rest[0], before.scratchBytes), state});
  llvm::append_range(arguments, rest.drop_front(2));

  IRMapping parameters;
  parameters.map(member.entry.getArguments(), arguments);
  for (Operation &op : member.entry.front().without_terminator())
    b.clone(op, parameters);
  redirectCounters(state, counters);
  Teams{1, member.needs.threads, member.needs.sharedBytes}.confine(body, tile);
}

gpu::GPUFuncOp Sharer::createEntry(ArrayRef<Member> members) {
  Needs all = addNeeds(members);
  Member first = members.front();
  ChainBuilder b(first.entry.getLoc(), first.entry.getContext());
  SmallVector<Type> types(all.buffers, b.getGlobalPointerType());
  llvm::append_range(
      types, first.entry.getArgumentTypes().drop_front(first.needs.buffers));
  auto entry = b.make<gpu::GPUFuncOp>((first.entry.getName() + "_shared").str(),
                                      b.getFunctionType(types, {}));
  entry->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  entry->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                 b.getI32IntegerAttr(1));
  entry.setKnownBlockSizeAttr(
      b.getDenseI32ArrayAttr({int32_t(all.threads), 1, 1}));
  symbols.insert(entry);

  b.setInsertionPointToEnd(&entry.front());
  b.setInsertionPoint(b.make<gpu::ReturnOp>());
  Value block = b.getX<gpu::BlockIdOp>(), thread = b.getX<gpu::ThreadIdOp>();
  auto ifBelow = [&](Value value, int64_t end, bool hasElse) {
    return b.make<scf::IfOp>(b.make<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                                   value, b.getNumber(end)),
                             hasElse);
  };
  Needs before;
  for (Member member : members) {
    for (unsigned i : llvm::seq<unsigned>(member.needs.buffers))
      entry.setArgAttrs(before.buffers + i, member.entry.getArgAttrDict(i));
    Value tile = b.make<arith::SubIOp>(block, b.getNumber(before.blocks));
    scf::IfOp isOwn = ifBelow(tile, member.needs.blocks, /*hasElse=*/true);
    b.setInsertionPointToStart(isOwn.thenBlock());
    copyCode(
        member, before, entry.getArguments().take_front(all.buffers),
        entry.getArguments().drop_front(all.buffers), tile,
        *ifBelow(thread, member.needs.threads, /*hasElse=*/false).thenBlock());
    b.setInsertionPointToStart(isOwn.elseBlock());
    before = before + member.needs;
  }
  return entry;
}

void Sharer::share(ArrayRef<Member> members) {
  if (members.size() < 2)
    return;
  KernelOp first = members.front().kernel;
  Builder b(first);
  SmallVector<Attribute> names;
  bool startsEarly = true;
  for (Member member : members) {
    names.push_back(member.entry.getNameAttr());
    startsEarly &= getStage(member.kernel).getStartsEarly();
    replaced.insert(member.entry);
  }
  gpu::GPUFuncOp &entry = entries[b.getArrayAttr(names)];
  if (!entry)
    entry = createEntry(members);

  Needs all = addNeeds(members);
  first.setStagesAttr(b.getArrayAttr(
      StageAttr::get(b.getContext(), entry.getNameAttr(),
                     b.getDenseI64ArrayAttr({all.blocks, 1, 1}),
                     b.getDenseI64ArrayAttr({all.threads, 1, 1}),
                     all.sharedBytes, /*tensorMaps=*/{}, startsEarly)));
  first.setScratchBytes(Expr(all.scratchBytes));
  first.setCounters(Expr(all.counters));
  for (Member member : members.drop_front()) {
    member.kernel.setStagesAttr(b.getArrayAttr({}));
    member.kernel->setAttr(kSharesLaunchAttr, b.getUnitAttr());
  }
}

void Sharer::shareLaunches(func::FuncOp function) {
  disjointWrites = findDisjointWrites(function.front());
  SmallVector<Member> members;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    if (kernel.getStartup())
      continue;
    std::optional<Member> member = getMember(kernel);
    if (member && kernel->hasAttr(kBesideAttr)) {
      members.push_back(*member);
      if (canShare(members))
        continue;
      members.pop_back();
    }
    share(members);
    members.clear();
    if (member)
      members.push_back(*member);
  }
  share(members);
}

void Sharer::eraseReplacedEntries(ModuleOp module) {
  DenseSet<Operation *> used;
  module.walk([&](KernelOp kernel) {
    if (ArrayAttr stages = kernel.getStagesAttr())
      for (auto stage : stages.getAsRange<StageAttr>())
        used.insert(symbols.lookup(stage.getEntry()));
  });
  for (Operation *entry : replaced)
    if (!used.contains(entry))
      symbols.erase(entry);
}

namespace {
struct ShareLaunches : vtc::impl::ShareLaunchesBase<ShareLaunches> {
  void runOnOperation() override {
    auto modules = getOperation().getOps<gpu::GPUModuleOp>();
    if (!llvm::hasSingleElement(modules)) {
      emitError(getOperation().getLoc(), "expected exactly one gpu.module");
      return signalPassFailure();
    }
    Sharer sharer(*modules.begin());
    // Until they are packed, nothing says which buffers overlap.
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() &&
          function->hasAttr(VTensorDialect::kArenaBytesAttr))
        sharer.shareLaunches(function);
    sharer.eraseReplacedEntries(getOperation());
  }
};
} // namespace
