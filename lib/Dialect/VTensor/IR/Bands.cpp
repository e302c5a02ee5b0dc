//===- Bands.cpp - Kernels that run a band at a time ----------------------===//
//
// A part is cloned, and then narrowed from its first anchor or its link on. An
// op that reads a narrowed tensor shrinks along the matching dimension, and
// reads its other operands through a slice that moves with the band.
//
//===----------------------------------------------------------------------===//

#include "VTC/Dialect/VTensor/IR/Bands.h"

#include "VTC/Dialect/VTensor/IR/Compute.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace vtc::vtensor {

namespace {
/// The steps that are cut into bands.
struct Cut {
  Expr getStart() const { return size == extent ? 0 : Expr::symbol(0) * size; }

  int64_t extent, size;
};

class Narrower {
public:
  explicit Narrower(Cut cut) : cut(cut) {}

  /// Makes `tensor` one band along `dim`.
  void narrow(Value tensor, unsigned dim);
  LogicalResult narrow(linalg::GenericOp op, unsigned loop);
  /// Narrows `op` if it reads a band. Takes the ops in order.
  LogicalResult follow(Operation *op);

  std::optional<unsigned> getDim(Value tensor) const {
    auto found = dims.find(tensor);
    return found == dims.end() ? std::nullopt : std::optional(found->second);
  }

private:
  LogicalResult followView(ViewOp view);
  LogicalResult followGeneric(linalg::GenericOp op);
  LogicalResult slice(OpOperand &operand, ArrayRef<Expr> coords, unsigned loop);
  /// The one of `coords` that depends on `dim`, if it is that very dimension.
  static std::optional<unsigned> findAlone(ArrayRef<Expr> coords, unsigned dim);
  /// `map` over a band of `dim`. `sources` that are bands do not move with it.
  IndexMap narrowMap(const IndexMap &map, unsigned dim,
                     ValueRange sources) const;

  Cut cut;
  DenseMap<Value, unsigned> dims;
};
} // namespace

//===----------------------------------------------------------------------===//
// Narrowing
//===----------------------------------------------------------------------===//

/// Without the taps of a window that has only one.
static Coords getCoords(linalg::GenericOp op, OpOperand &operand) {
  Coords loops = getIdentityCoords(op.getNumLoops());
  for (auto [loop, extent, iterator] : llvm::zip_equal(
           loops, op.getStaticLoopRanges(), op.getIteratorTypesArray()))
    if (extent == 1 && iterator == utils::IteratorType::reduction)
      loop = 0;
  return substitute(getCoords(op.getMatchingIndexingMap(&operand)), loops);
}

std::optional<unsigned> Narrower::findAlone(ArrayRef<Expr> coords,
                                            unsigned dim) {
  const Expr *found = llvm::find(coords, Expr::dim(dim));
  if (found == coords.end() || llvm::count_if(coords, [&](const Expr &coord) {
                                 return coord.dependsOn(dim);
                               }) != 1)
    return std::nullopt;
  return found - coords.begin();
}

void Narrower::narrow(Value tensor, unsigned dim) {
  SmallVector<int64_t> shape(getShape(tensor));
  shape[dim] = cut.size;
  tensor.setType(RankedTensorType::get(shape, getElementTypeOrSelf(tensor)));
  dims[tensor] = dim;
}

IndexMap Narrower::narrowMap(const IndexMap &map, unsigned dim,
                             ValueRange sources) const {
  Coords moved = getIdentityCoords(map.getRank());
  moved[dim] = moved[dim] + cut.getStart();
  SmallVector<Piece, 1> pieces(map.getPieces());
  for (Piece &piece : pieces) {
    for (Expr &condition : piece.guard)
      condition = condition.substitute(moved);
    if (piece.isSource() && !getDim(sources[piece.source]))
      piece.coords = substitute(piece.coords, moved);
  }
  Coords extents(map.getDomain().getExtents());
  extents[dim] = cut.size;
  return IndexMap(Domain(extents), pieces).simplify();
}

LogicalResult Narrower::followView(ViewOp view) {
  std::optional<unsigned> dim;
  for (const Piece &piece : view.getMap().getPieces()) {
    std::optional<unsigned> source =
        piece.isSource() ? getDim(view.getSources()[piece.source])
                         : std::nullopt;
    if (!source)
      continue;
    std::optional<unsigned> own = piece.coords[*source].asDim();
    if (!own || !findAlone(piece.coords, *own) || dim.value_or(*own) != own)
      return failure();
    dim = own;
  }
  if (!dim || getShape(view)[*dim] != cut.extent ||
      llvm::any_of(view.getLookups(),
                   [&](Value lookup) { return getDim(lookup).has_value(); }))
    return failure();
  view.setMap(narrowMap(view.getMap(), *dim, view.getSources()));
  narrow(view, *dim);
  return success();
}

LogicalResult Narrower::slice(OpOperand &operand, ArrayRef<Expr> coords,
                              unsigned loop) {
  Value tensor = operand.get();
  SmallVector<int64_t> shape(getShape(tensor));
  Coords moved = getIdentityCoords(shape.size());
  for (auto [extent, own, coord] : llvm::zip_equal(shape, moved, coords)) {
    int64_t stride = coord.getCoefficient(loop);
    if (stride < 0 || (coord - Expr::dim(loop) * stride).dependsOn(loop))
      return failure();
    extent -= stride * (cut.extent - cut.size);
    own = own + cut.getStart() * stride;
  }

  OpBuilder builder(operand.getOwner());
  Location loc = tensor.getLoc();
  auto type = RankedTensorType::get(shape, getElementTypeOrSelf(tensor));
  if (type == tensor.getType())
    return success();
  if (TypedAttr value = getSplatValue(tensor)) {
    operand.set(arith::ConstantOp::create(builder, loc,
                                          DenseElementsAttr::get(type, value)));
  } else if (tensor.getDefiningOp<tensor::EmptyOp>()) {
    operand.set(createEmpty(builder, loc, type));
  } else {
    BoundMap part = {IndexMap::get(Domain(shape), moved), {tensor}};
    operand.set(
        ViewOp::create(builder, loc, type.getElementType(),
                       part.then(composeViews(tensor), tensor).value_or(part)));
  }
  return success();
}

LogicalResult Narrower::narrow(linalg::GenericOp op, unsigned loop) {
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getRegion(), captured);
  if (op.hasIndexSemantics() || op.getNumResults() != 1 ||
      llvm::any_of(captured, [&](Value value) { return getDim(value); }))
    return failure();
  std::optional<unsigned> dim = findAlone(
      getCoords(op.getIndexingMapMatchingResult(op->getResult(0))), loop);
  if (!dim || getShape(op.getResult(0))[*dim] != cut.extent)
    return failure();
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<TensorType>(operand.get().getType()))
      continue;
    Coords coords = getCoords(op, operand);
    std::optional<unsigned> own = getDim(operand.get());
    if (own ? findAlone(coords, loop) != own
            : failed(slice(operand, coords, loop)))
      return failure();
  }
  narrow(op.getResult(0), *dim);
  return success();
}

LogicalResult Narrower::followGeneric(linalg::GenericOp op) {
  for (OpOperand &operand : op->getOpOperands())
    if (std::optional<unsigned> dim = getDim(operand.get())) {
      std::optional<unsigned> loop = getCoords(op, operand)[*dim].asDim();
      return loop ? narrow(op, *loop) : failure();
    }
  return failure();
}

LogicalResult Narrower::follow(Operation *op) {
  bool readsBand = op->walk([&](Operation *inner) {
                       return llvm::any_of(inner->getOperands(),
                                           [&](Value x) { return getDim(x); })
                                  ? WalkResult::interrupt()
                                  : WalkResult::advance();
                     }).wasInterrupted();
  // Each band would repeat such an anchor or store.
  if (!readsBand)
    return failure(getAnchorKind(op) || isa<StoreOp>(op));
  if (auto view = dyn_cast<ViewOp>(op))
    return followView(view);
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return followGeneric(generic);

  auto store = dyn_cast<StoreOp>(op);
  if (!store || !store.getLookups().empty() || store.getCombinerAttr())
    return failure();
  store.setMap(
      narrowMap(store.getMap(), *getDim(store.getValue()), store.getDests()));
  return success();
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

SmallVector<Value> getLinks(KernelOp kernel) {
  SmallVector<Value> links;
  for (Operation &op : *kernel.getBody())
    if (op.hasAttr(kBandsAttr) && isa<linalg::GenericOp, ViewOp>(op))
      links.push_back(op.getResult(0));
  return links;
}

static ArrayRef<int64_t> getMark(Value link) {
  auto mark =
      link.getDefiningOp()->getAttrOfType<DenseI64ArrayAttr>(kBandsAttr);
  return mark ? mark.asArrayRef() : ArrayRef<int64_t>();
}

/// Copies what lies between two links of `whole`, either of which may be null,
/// to the end of `holder`. The part reads the first through its last input. It
/// has one output for the second, and no store to that yet.
static std::optional<Bands::Part> clonePart(KernelOp whole, Value from,
                                            Value to, func::FuncOp holder) {
  SetVector<Value> needed;
  auto stores =
      to ? SmallVector<StoreOp>() : llvm::to_vector(whole.getOps<StoreOp>());
  if (to)
    needed.insert(to);
  for (StoreOp store : stores)
    needed.insert_range(store->getOperands());
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!op || needed[next] == from)
      continue;
    if (needed[next] != to && op->hasAttr(kBandsAttr))
      return std::nullopt;
    needed.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
  }
  auto isNeeded = [&](Value value) {
    return value != from && needed.contains(value);
  };

  auto inputs = llvm::to_vector_of<Value>(
      llvm::make_filter_range(whole.getInputArgs(), isNeeded));
  if (from)
    inputs.push_back(from);
  auto outputs = to ? SmallVector<Value>{to}
                    : llvm::to_vector_of<Value>(whole.getOutputArgs());
  auto declare = [&](ArrayRef<Value> values) {
    return llvm::map_to_vector(values, [&](Value value) -> Value {
      return holder.front().addArgument(value.getType(), value.getLoc());
    });
  };
  auto builder = OpBuilder::atBlockEnd(&holder.front());
  Bands::Part part;
  part.kernel =
      KernelOp::create(builder, whole.getLoc(), whole.getName(),
                       whole.getKind(), declare(inputs), declare(outputs));
  IRMapping mapping;
  for (auto [origin, argument] :
       llvm::zip_equal(llvm::concat<Value>(inputs, outputs),
                       part.kernel.getBody()->getArguments())) {
    mapping.map(origin, argument);
    part.origins[argument] = origin;
  }
  builder.setInsertionPointToEnd(part.kernel.getBody());
  for (Operation &op : *whole.getBody()) {
    if (isa<StoreOp>(op) ? bool(to) : llvm::none_of(op.getResults(), isNeeded))
      continue;
    Operation *clone = builder.clone(op, mapping);
    clone->removeAttr(kBandsAttr);
    for (auto [origin, own] : llvm::zip(op.getResults(), clone->getResults()))
      part.origins[own] = origin;
  }
  return part;
}

/// A part without a link before it is cut along `loop` of its first anchor.
static LogicalResult narrowPart(KernelOp kernel, Value from, Value to, Cut cut,
                                unsigned loop) {
  auto ops = llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()));
  auto *anchor = llvm::find_if(ops, getAnchorKind);
  if (anchor == ops.end())
    return failure();
  kernel.setKind(*getAnchorKind(*anchor));

  Narrower narrower(cut);
  if (from)
    narrower.narrow(kernel.getInputArgs().back(), getMark(from)[0]);
  for (Operation *op : ops) {
    auto seed = dyn_cast<linalg::GenericOp>(op);
    if (failed(!from && op == *anchor && seed ? narrower.narrow(seed, loop)
                                              : narrower.follow(op)))
      return failure();
  }
  if (to) {
    Value band = ops.back()->getResult(0), output = kernel.getOutputArgs()[0];
    if (narrower.getDim(band) != unsigned(getMark(to)[0]))
      return failure();
    output.setType(band.getType());
    auto builder = OpBuilder::atBlockEnd(kernel.getBody());
    StoreOp::create(builder, kernel.getLoc(), band,
                    BoundMap::getIdentity(output));
    kernel.getResult(0).setType(band.getType());
  }

  for (auto [operand, argument] :
       llvm::zip_equal(kernel.getOperands(), kernel.getBody()->getArguments()))
    operand.setType(argument.getType());
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (!isa<StoreOp>(op) && op.use_empty())
      op.erase();
  return success();
}

/// Nothing unless all `links` are marked for the same cut.
static std::optional<Cut> getCut(ArrayRef<Value> links) {
  std::optional<Cut> cut;
  for (Value link : links) {
    ArrayRef<int64_t> mark = getMark(link), shape = getShape(link);
    if (mark.size() != 2 || size_t(mark[0]) >= shape.size() || mark[1] < 1 ||
        shape[mark[0]] < 1 || shape[mark[0]] % mark[1] != 0)
      return std::nullopt;
    Cut own = {shape[mark[0]], shape[mark[0]] / mark[1]};
    if (cut && (cut->extent != own.extent || cut->size != own.size))
      return std::nullopt;
    cut = own;
  }
  return cut;
}

std::optional<Bands> Bands::split(KernelOp kernel, bool isWhole) {
  SmallVector<Value> links = getLinks(kernel);
  std::optional<Cut> cut = isSymbolic(kernel) ? std::nullopt : getCut(links);
  if (!cut)
    return std::nullopt;
  if (isWhole)
    cut->size = cut->extent;

  Bands bands;
  bands.count = cut->extent / cut->size;
  bands.holder = func::FuncOp::create(
      kernel.getLoc(), "bands", FunctionType::get(kernel.getContext(), {}, {}));
  bands.holder->addEntryBlock();
  Symbols symbols;
  symbols.list.push_back({"band", bands.count / 2, bands.count - 1});
  symbols.attachTo(*bands.holder);

  auto addPart = [&](Value from, Value to, unsigned loop) {
    std::optional<Part> part = clonePart(kernel, from, to, *bands.holder);
    if (!part || failed(narrowPart(part->kernel, from, to, *cut, loop)))
      return false;
    bands.parts.push_back(std::move(*part));
    return true;
  };
  auto first = llvm::find_if(kernel.getOps<linalg::GenericOp>(), getAnchorKind);
  if (first == kernel.getOps<linalg::GenericOp>().end() ||
      llvm::none_of(llvm::seq((*first).getNumLoops()), [&](unsigned loop) {
        return addPart(nullptr, links.front(), loop);
      }))
    return std::nullopt;
  links.push_back(nullptr);
  for (auto [from, to] : llvm::zip(links, llvm::drop_begin(links)))
    if (!addPart(from, to, /*loop=*/0))
      return std::nullopt;
  return bands;
}

std::optional<Bands> Bands::split(KernelOp kernel) {
  return split(kernel, /*isWhole=*/false);
}

std::optional<Bands> Bands::splitWhole(KernelOp kernel) {
  return split(kernel, /*isWhole=*/true);
}

} // namespace vtc::vtensor
