#include "tools/cli/terminal_screen.h"

#include <unistd.h>

#include <clocale>
#include <cwchar>

#include "tools/top/screen.h"

// Last, and without its macros, which have the names of ordinary methods.
#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace stepscope {
namespace {

constexpr int kChartColors = 1;
constexpr int kEscapeKey = 27;

// As much of the text as fits, in the terminal's own measure.
std::wstring Fitted(const std::string& text, int columns) {
  std::wstring fitted;
  std::mbstate_t state{};
  for (size_t at = 0; at < text.size();) {
    wchar_t letter = 0;
    const size_t length = std::mbrtowc(&letter, &text[at], text.size() - at, &state);
    const bool is_valid = length > 0 && length <= text.size();
    if (!is_valid) state = {};
    if (!is_valid || wcwidth(letter) < 0) letter = L'?';
    columns -= wcwidth(letter);
    if (columns < 0) break;
    fitted += letter;
    at += is_valid ? length : 1;
  }
  return fitted;
}

class TerminalScreen final : public ProgressDisplay {
 public:
  explicit TerminalScreen(SCREEN* screen) : screen_(screen) {
    cbreak();
    noecho();
    curs_set(0);
    nodelay(stdscr, TRUE);
    keypad(stdscr, TRUE);
    set_escdelay(50);
    start_color();
    use_default_colors();
    init_pair(kChartColors, COLOR_CYAN, -1);
  }
  ~TerminalScreen() override {
    endwin();
    delscreen(screen_);
  }

  void Show(const v1::Progress& progress) override {
    latest_ = progress;
    Draw();
  }

  int input_fd() const override { return isatty(STDIN_FILENO) == 1 ? STDIN_FILENO : -1; }

  bool OnInput() override {
    for (int key = wgetch(stdscr); key != ERR; key = wgetch(stdscr)) {
      if (key == 'q' || key == kEscapeKey) return true;
      if (key == 'w') order_ = FunctionOrder::kByWall;
      if (key == 'c') order_ = FunctionOrder::kByCpu;
    }
    Draw();
    return false;
  }

 private:
  void Draw() {
    // A refresh is where the library takes in a new size of the window.
    wrefresh(stdscr);
    werase(stdscr);
    int row = 0;
    for (const ScreenLine& line :
         LayOutScreen(latest_, {static_cast<size_t>(COLS), static_cast<size_t>(LINES)}, order_)) {
      const attr_t looks[] = {A_NORMAL, A_BOLD, A_REVERSE,
                              static_cast<attr_t>(COLOR_PAIR(kChartColors)), A_DIM};
      wattrset(stdscr, static_cast<int>(looks[static_cast<size_t>(line.style)]));
      const bool fills_row = line.style == ScreenLine::Style::kHeading;
      mvwaddwstr(stdscr, row++, 0,
                 Fitted(line.text + std::string(fills_row ? COLS : 0, ' '), COLS).c_str());
    }
    wrefresh(stdscr);
  }

  SCREEN* const screen_;
  v1::Progress latest_;
  FunctionOrder order_ = FunctionOrder::kByWall;
};

}  // namespace

std::unique_ptr<ProgressDisplay> OpenTerminalScreen() {
  if (isatty(STDOUT_FILENO) != 1) return nullptr;
  // All that stepscope prints is UTF-8, and a container often sets no locale.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
  SCREEN* screen = newterm(nullptr, stdout, stdin);
  if (screen == nullptr) return nullptr;
  auto display = std::make_unique<TerminalScreen>(screen);
  return tigetstr("cup") == nullptr ? nullptr : std::move(display);
}

}  // namespace stepscope
