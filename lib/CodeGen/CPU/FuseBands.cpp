//===- FuseBands.cpp - Keep what one kernel hands the next in cache -------===//
//
// Between two kernels a large tensor leaves the core that wrote it, and half of
// it is read by another. If a band of the reader needs only that band of it,
// the two become one kernel; see Bands.h.
//
//===----------------------------------------------------------------------===//

#include "Operand.h"
#include "VTC/CodeGen/CPU/Passes.h"
#include "VTC/CodeGen/Common/Tiling.h"
#include "VTC/Dialect/VTensor/IR/Bands.h"
#include "VTC/Dialect/VTensor/IR/Compute.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace vtc {
#define GEN_PASS_DEF_CPUFUSEBANDS
#include "VTC/CodeGen/CPU/Passes.h.inc"
} // namespace vtc

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using namespace vtc::vtensor;

//===----------------------------------------------------------------------===//
// Joining
//===----------------------------------------------------------------------===//

static bool mayTakePart(KernelOp kernel) {
  // A tiling that was measured holds for the whole kernel.
  DictionaryAttr tiling = codegen::getRequestedTiling(kernel);
  return !kernel.getStartup() && !isSymbolic(kernel) &&
         (!tiling || tiling.empty()) &&
         llvm::is_contained({KernelKind::Matmul, KernelKind::Convolution,
                             KernelKind::Reduction},
                            kernel.getKind());
}

/// Whether the only effect of `producer` is the tensor that `use` reads, and it
/// could as well run as part of that reader.
static bool canJoin(KernelOp producer, OpOperand &use) {
  auto consumer = cast<KernelOp>(use.getOwner());
  auto stores = llvm::to_vector(producer.getOps<StoreOp>());
  if (!mayTakePart(producer) || producer.getKind() == KernelKind::Reduction ||
      producer.getNumResults() != 1 || !use.get().hasOneUse() ||
      use.getOperandNumber() >= consumer.getInputs().size() ||
      !producer.getOutputs()[0].getDefiningOp<tensor::EmptyOp>() ||
      stores.size() != 1)
    return false;
  StoreOp store = stores.front();
  if (!isa_and_present<linalg::GenericOp, ViewOp>(
          store.getValue().getDefiningOp()) ||
      getVolume(getDomain(store.getValue())) !=
          getVolume(getDomain(use.get())) ||
      store.getCombinerAttr() ||
      store.getMap().getContiguousOffset(getDomain(use.get())) != Expr(0))
    return false;
  // Nothing on the way may overwrite what it reads.
  return llvm::none_of(producer.getInputs(), [&](Value input) {
    return llvm::any_of(input.getUsers(), [&](Operation *user) {
      auto writer = dyn_cast<KernelOp>(user);
      return writer && !consumer->isBeforeInBlock(writer) &&
             llvm::is_contained(writer.getOutputs(), input);
    });
  });
}

/// A kernel with both bodies, before the reader. Its last link is not cut yet.
static KernelOp join(KernelOp producer, OpOperand &use) {
  auto consumer = cast<KernelOp>(use.getOwner());
  SetVector<Value> inputs(llvm::from_range, producer.getInputs());
  inputs.insert_range(consumer.getInputs());
  inputs.remove(use.get());

  OpBuilder builder(consumer);
  auto joined = KernelOp::create(
      builder, builder.getFusedLoc({producer.getLoc(), consumer.getLoc()}),
      producer.getName(), producer.getKind(), inputs.getArrayRef(),
      consumer.getOutputs());
  builder.setInsertionPointToEnd(joined.getBody());
  IRMapping mapping;
  auto mapInputs = [&](KernelOp kernel) {
    for (auto [input, argument] :
         llvm::zip_equal(kernel.getInputs(), kernel.getInputArgs()))
      if (const auto *found = llvm::find(inputs, input); found != inputs.end())
        mapping.map(argument, joined.getInputArgs()[found - inputs.begin()]);
  };
  mapInputs(producer);
  for (Operation &op : *producer.getBody())
    if (!isa<StoreOp>(op))
      builder.clone(op, mapping);
  Value link = mapping.lookup((*producer.getOps<StoreOp>().begin()).getValue());
  link.getDefiningOp()->setAttr(kBandsAttr, builder.getUnitAttr());

  if (link.getType() != use.get().getType())
    link = ViewOp::create(
        builder, link.getLoc(), link,
        IndexMap::getReshape(getDomain(use.get()), getDomain(link)));

  mapInputs(consumer);
  mapping.map(consumer.getInputArgs()[use.getOperandNumber()], link);
  mapping.map(consumer.getOutputArgs(), joined.getOutputArgs());
  for (Operation &op : *consumer.getBody())
    builder.clone(op, mapping);
  return joined;
}

//===----------------------------------------------------------------------===//
// Cutting
//===----------------------------------------------------------------------===//

/// Whether it costs much to hand `tensor` from `producer` to the next kernel.
static bool isWorthKeeping(KernelOp producer, Value tensor, const Host &host) {
  // Kernels are mostly shared by images, rows or pixels, so a thread reads what
  // it wrote. But one image of a depthwise convolution is shared by channels.
  std::optional<Contraction> last =
      Contraction::match(codegen::getAnchors(producer).back());
  bool changesCores = last && !last->resultCoords.empty() && last->hasWindow &&
                      last->getSize(last->nDims) == 1 &&
                      getShape(last->op.getResult(0)).front() < host.threads;
  return getSizeBytes(tensor.getType()) >=
         (changesCores ? host.l2Bytes / 16 : host.threads * host.l2Bytes);
}

/// Whether each band gives the schedules of its parts enough to work on.
static bool areWideEnough(const Bands &bands, const Host &host) {
  // Every band reads all weights again, and has ragged tiles of its own.
  constexpr int64_t kMinRows = 384;
  int64_t weightBytes = 0;
  for (const Bands::Part &part : bands.parts) {
    std::optional<Contraction> product =
        Contraction::match(codegen::getAnchors(part.kernel).front());
    if (!product)
      continue;
    // Winograd's method would transform the filters for each band.
    bool hasWindows = product->getSize(product->nDims) > 1 &&
                      LoopGroup(*product, product->kDims).dims.size() > 1;
    if (product->getSize(product->mDims) < (hasWindows ? 8 : 1) * kMinRows)
      return false;
    auto isWhole = [&](Value operand) {
      Value origin = part.origins.lookup(operand);
      return origin && origin.getType() == operand.getType();
    };
    // Bands of filters would each stage the whole image.
    if (isWhole(product->lhs))
      return false;
    if (isWhole(product->rhs))
      weightBytes += getSizeBytes(product->rhs.getType());
  }
  return weightBytes <= 2 * host.l2Bytes;
}

/// The numbers of bands to try for `extent` steps, the best first.
static SmallVector<int64_t> listCounts(int64_t extent, int64_t linkBytes,
                                       const Host &host) {
  // Links take a part of the second-level cache, and there are several tasks
  // for each thread, or else equally many.
  int64_t wanted = std::max(linkBytes / (host.l2Bytes / 4), 8 * host.threads);
  SmallVector<int64_t> counts;
  for (int64_t count = std::max<int64_t>(host.threads, 2);
       count <= std::min(extent, 2 * wanted); ++count)
    if (extent % count == 0 &&
        (count % host.threads == 0 || count >= 6 * host.threads))
      counts.push_back(count);
  llvm::sort(counts, [&](int64_t a, int64_t b) {
    return std::abs(std::log2(double(a) / double(wanted))) <
           std::abs(std::log2(double(b) / double(wanted)));
  });
  return counts;
}

/// Marks the links of a kernel that `join` has made.
static LogicalResult cut(KernelOp kernel, const Host &host) {
  SmallVector<Value> links = getLinks(kernel);
  SmallVector<int64_t> dims;
  int64_t bytes = 0;
  for (Value link : links) {
    auto mark =
        link.getDefiningOp()->getAttrOfType<DenseI64ArrayAttr>(kBandsAttr);
    dims.push_back(mark ? mark[0] : 0);
    bytes = std::max(bytes, getSizeBytes(link.getType()));
  }
  // Bands along the last dimension would be short runs.
  ArrayRef<int64_t> shape = getShape(links.back());
  for (; dims.back() + 1 < std::ssize(shape); ++dims.back()) {
    for (int64_t count : listCounts(shape[dims.back()], bytes, host)) {
      for (auto [link, dim] : llvm::zip_equal(links, dims))
        link.getDefiningOp()->setAttr(
            kBandsAttr, Builder(kernel).getDenseI64ArrayAttr({dim, count}));
      std::optional<Bands> bands = Bands::split(kernel);
      if (!bands)
        break;
      if (areWideEnough(*bands, host))
        return success();
    }
  }
  return failure();
}

static void fuseWithProducer(KernelOp consumer, const Host &host) {
  for (OpOperand &use : consumer.getInputsMutable()) {
    auto producer = use.get().getDefiningOp<KernelOp>();
    if (!producer || !canJoin(producer, use) ||
        !isWorthKeeping(producer, use.get(), host))
      continue;
    KernelOp joined = join(producer, use);
    if (failed(cut(joined, host))) {
      joined.erase();
      continue;
    }
    consumer->replaceAllUsesWith(joined);
    consumer.erase();
    Operation *empty = producer.getOutputs()[0].getDefiningOp();
    producer.erase();
    if (empty->use_empty())
      empty->erase();
    return;
  }
}

namespace {
struct CPUFuseBandsPass : vtc::impl::CPUFuseBandsBase<CPUFuseBandsPass> {
  using Base::Base;

  void runOnOperation() override {
    Host host = Host::get(getOperation(), threads);
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>()))
      if (mayTakePart(kernel) && getLinks(kernel).empty())
        fuseWithProducer(kernel, host);
  }
};
} // namespace
