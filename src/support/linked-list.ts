interface ListNode<T> {
  readonly value: T;
  previous: ListNode<T> | null;
  next: ListNode<T> | null;
}

/**
 * A queue from which any item can be removed in constant time. A `Set` slows down as its front is deleted, and its
 * outgrown tables keep what was removed alive until a full collection.
 */
export class LinkedList<T> {
  size = 0;
  private head: ListNode<T> | null = null;
  private tail: ListNode<T> | null = null;

  get first(): T | undefined {
    return this.head?.value;
  }

  get values(): T[] {
    const values: T[] = [];
    for (let node = this.head; node; node = node.next) values.push(node.value);
    return values;
  }

  push(value: T): ListNode<T> {
    const node: ListNode<T> = { value, previous: this.tail, next: null };
    if (this.tail) this.tail.next = node;
    else this.head = node;
    this.tail = node;
    this.size++;
    return node;
  }

  /** Removing a node twice does nothing. */
  remove(node: ListNode<T>): void {
    const { previous, next } = node;
    if (previous === null && this.head !== node) return;
    if (previous) previous.next = next;
    else this.head = next;
    if (next) next.previous = previous;
    else this.tail = previous;
    node.previous = null;
    node.next = null;
    this.size--;
  }
}
