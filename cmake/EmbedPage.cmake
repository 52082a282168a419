# Joins the HTML report's source files into one page, and writes that as C++.
# Usage: cmake -DFOLDER=src/render/page -DOUTPUT=page_source.cpp -P EmbedPage.cmake
cmake_minimum_required(VERSION 3.25)

# Appends a module after those it imports. They all end up in one scope.
function(append_module name)
  if(name IN_LIST seen)
    return()
  endif()
  list(APPEND seen ${name})
  file(READ ${FOLDER}/${name} text)
  string(REGEX MATCHALL "from \"\\./[a-z_]+\\.js\"" imports "${text}")
  foreach(import IN LISTS imports)
    string(REGEX MATCH "[a-z_]+\\.js" imported "${import}")
    append_module(${imported})
  endforeach()
  string(REGEX REPLACE "\nimport [^;]*;" "" text "${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  set(script "${script}\n${text}" PARENT_SCOPE)
  set(seen "${seen}" PARENT_SCOPE)
endfunction()

function(replace_in_page old new)
  string(FIND "${page}" "${old}" position)
  if(position EQUAL -1)
    message(FATAL_ERROR "page.html no longer holds ${old}")
  endif()
  string(REPLACE "${old}" "${new}" page "${page}")
  set(page "${page}" PARENT_SCOPE)
endfunction()

append_module(main.js)
file(READ ${FOLDER}/page.css style)
file(READ ${FOLDER}/page.html page)
replace_in_page("<link rel=\"stylesheet\" href=\"page.css\">" "<style>\n${style}</style>")
replace_in_page(" src=\"main.js\">" ">${script}")
replace_in_page("type=\"application/json\">"
  "type=\"application/json\">)page\";\nconst char* const opscope::render::kPageAfterData = R\"page(")
file(WRITE ${OUTPUT} "#include \"render/page/source.h\"
const char* const opscope::render::kPageBeforeData = R\"page(${page})page\";\n")
