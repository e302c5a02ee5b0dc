//===- Attributes.cpp - A record's choices, in the IR ---------------------===//

#include "Attributes.h"

#include "VTC/CodeGen/Common/Tiling.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace vtc::tuning {

Measurement Measurement::parse(Attribute attribute) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(attribute);
  if (!fields)
    return {};
  auto getText = [&](StringRef name) {
    auto text = fields.getAs<StringAttr>(name);
    return text ? text.getValue() : StringRef();
  };
  auto saving = fields.getAs<FloatAttr>("saving_us");
  return {getText("about"), getText("choice"), getText("against"),
          saving ? saving.getValueAsDouble() : 0, getText("evidence")};
}

DictionaryAttr Measurement::getAttr(MLIRContext *context) const {
  Builder builder(context);
  return builder.getDictionaryAttr(
      {{"about", builder.getStringAttr(about)},
       {"choice", builder.getStringAttr(choice)},
       {"against", builder.getStringAttr(against)},
       {"saving_us", builder.getF64FloatAttr(savingUs)},
       {"evidence", builder.getStringAttr(evidence)}});
}

std::string Measurement::getReason() const {
  if (against.empty())
    return llvm::formatv("the tuning record asks for '{0}'", choice);
  return llvm::formatv("'{0}' was {1} to be {2:F3} us faster than '{3}'",
                       choice, evidence, savingUs, against);
}

void markAsUsed(func::FuncOp function, ArrayRef<StringAttr> keys) {
  NamedAttrList left(function->getAttrOfType<DictionaryAttr>(kTuningAttr));
  for (StringAttr key : keys)
    left.erase(key);
  function->setAttr(kTuningAttr, left.getDictionary(function.getContext()));
}

StringRef getChoiceName(const vtensor::Opportunity &edge) {
  if (edge.direction == vtensor::Opportunity::Direction::Read)
    return "read";
  return edge.duplicates.empty() ? "write" : "write twice";
}

std::string printTiling(DictionaryAttr tiling) {
  SmallVector<std::string> sizes;
  for (NamedAttribute size : tiling)
    sizes.push_back(llvm::formatv(
        "{0}={1}", size.getName().getValue(),
        codegen::getTileSize(tiling, size.getName()).value_or(0)));
  return llvm::join(sizes, " ");
}

DictionaryAttr parseTiling(StringRef choice, MLIRContext *context) {
  SmallVector<codegen::TileSize> sizes;
  for (StringRef field : llvm::split(choice, ' ')) {
    auto [name, number] = field.split('=');
    if (name.empty() ||
        number.getAsInteger(10, sizes.emplace_back(name, 0).second))
      return nullptr;
  }
  DictionaryAttr tiling = codegen::getTilingAttr(context, sizes);
  return tiling.size() == sizes.size() ? tiling : nullptr;
}

std::string printChains(ArrayRef<int64_t> starts) {
  if (starts.empty())
    return "none";
  return llvm::formatv("from {0:$[ ]}", llvm::iterator_range(starts));
}

std::optional<SmallVector<int64_t>> parseChains(StringRef choice) {
  SmallVector<int64_t> starts;
  if (choice == printChains(starts))
    return starts;
  if (!choice.consume_front("from "))
    return std::nullopt;
  for (StringRef number : llvm::split(choice, ' '))
    if (number.getAsInteger(10, starts.emplace_back()))
      return std::nullopt;
  return starts;
}

} // namespace vtc::tuning
