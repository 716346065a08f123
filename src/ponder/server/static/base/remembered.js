// What this browser, or only this tab, remembers.

function memory(storage) {
  return {
    get(name) {
      try {
        return window[storage].getItem(`ponder.${name}`);
      } catch {
        return null;
      }
    },
    set(name, value) {
      try {
        if (value) window[storage].setItem(`ponder.${name}`, value);
        else window[storage].removeItem(`ponder.${name}`);
      } catch {
        // Storage that is full or forbidden must not stop the chat.
      }
    },
  };
}

export const browser = memory("localStorage");
export const tab = memory("sessionStorage");
