// The page's HTML, style and script, which cmake/EmbedPage.cmake makes from the files in this
// folder. A report's data goes between the two, as JSON.
#pragma once

namespace opscope::render {

extern const char* const kPageBeforeData;
extern const char* const kPageAfterData;

}  // namespace opscope::render
