// undici has types for its main entry alone. `undici-parts.ts` gives them to the files that it imports.
declare module 'undici/lib/*';
